// What block verification asks of one row's survivors, in place of the usual draw.
#pragma once

#include "numeric/noise.h"
#include "numeric/weight.h"

namespace tokendraw {

// What fills the rest of a set.
TD_FN Candidate padding() { return {kNoToken, -kInfinity, 0, -kInfinity}; }

// What a trial found.
struct Finding {
  enum class Kind : std::uint8_t {
    none,       // the row failed before the trial
    sound,      // the step's outputs describe the row
    bad_draft,  // the set is no distribution, or lacks the token
    spoilt,     // tokens were banned to draw, so the step's outputs and learning are wrong
  };

  Kind kind = Kind::none;
  double residual = 0;  // the sum of max(weight * target - drafter, 0)
  double ratio = 0;     // target / drafter, for the token
};

struct Trial {
  enum class Kind : std::uint8_t {
    propose,   // draws among the best that the task's `kept` holds
    weigh,     // compares the row with the set, and takes the token if it survived
    residual,  // draws from what the set leaves of the row
    take,      // takes the token
  };

  Kind kind = Kind::propose;
  i32 depth = 0;  // tokens since the round began
  Token token = kNoToken;
  i32 set_size = 0;
  const Candidate* set = nullptr;  // null: the drafter was sure of the token, if there is one
  double weight = 1;               // the chance that the draft is accepted up to here
  Finding* finding = nullptr;

  // How long a round runs depends on the noise at positions that it then gives up, so no later
  // round may meet that noise again. A later round reaches the same text at a smaller depth, so the
  // noise is keyed on the depth too, complemented to stay clear of a caller's attempts.
  [[nodiscard]] TD_FN Noise noise_for(Noise noise, Purpose purpose) const {
    if (noise.purpose == Purpose::watermark) return noise;  // a marked round shares its noise
    noise.attempt = ~static_cast<u32>(depth);
    noise.purpose = purpose;
    return noise;
  }
};

}  // namespace tokendraw
