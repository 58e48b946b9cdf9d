#pragma once

#include "stages/stage.h"
#include "stages/tallies.h"

namespace tokendraw {

// Keeps the tokens whose probability reaches the cutoff.
struct Epsilon {
  static constexpr Stage kStage = Stage::epsilon;
  float cutoff;
  i32 min_keep;

  static std::optional<Epsilon> make(Builder& builder) {
    if (builder.settings.epsilon_cutoff <= 0) return {};
    return Epsilon{builder.settings.epsilon_cutoff, builder.settings.min_keep};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& /*step*/) const {
    keep_weights_from(row, log2_f64(cutoff * total_weight(row)), min_keep);
  }
};

}  // namespace tokendraw
