// The small value types that every other header shares.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string_view>

#define TOKENDRAW_API __attribute__((visibility("default")))

namespace tokendraw {

using Token = std::int32_t;

inline constexpr Token kNoToken = -1;
inline constexpr std::int32_t kMaxVocabulary = 1 << 22;
inline constexpr std::int32_t kMaxHistory = 1 << 24;

// A bad setting or argument. The message names it, and the call has changed nothing.
class TOKENDRAW_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

enum class DType : std::uint8_t { f32, f16, bf16 };

constexpr std::size_t size_of(DType type) { return type == DType::f32 ? 4 : 2; }

// How one row ended. A row that fails leaves its neighbours and its own history as they were.
enum class Status : std::int32_t {
  ok,
  nan,           // a token that nothing bans has a NaN logit
  no_candidate,  // every token is banned
  history_full,  // a sequence on a device has used up the capacity that it was given
  no_sequence,   // the row names a slot that is empty or does not exist
  bad_draft,     // in block verification, a set is no distribution or lacks its token
  // No failure, and no token: the text has to go back by take_back() tokens. Only a sequence that
  // was made with `can_rewind` gets it.
  rewind,
};

TOKENDRAW_API std::string_view name_of(Status status);

// The way that a step took to its token. Every route gives the same token, at its own cost.
// docs/architecture.md describes them.
enum class Route : std::uint8_t {
  general,     // each stage ran on the whole row
  candidates,  // the cuts ran on a list of the best tokens
  late_edits,  // so did the penalties and DRY
  race,        // the draw came first, and its token was proved to survive the cuts
};

// One token of a distribution.
struct alignas(8) Candidate {
  Token id;
  float logit;  // after edits and temperature
  float probability;
  float logprob;  // natural; finite even where the probability underflows
};

// Which distribution log-probabilities describe.
enum class LogProbs : std::uint8_t {
  none,
  raw,    // the row as given: no mask, no stage
  final,  // the one that the token was drawn from
  // As the request says: final with `post_sampling_probs` and otherwise raw, and no more than
  // `n_probs` of the likeliest tokens.
  requested,
};

// The result for one row.
struct Draw {
  Status status = Status::ok;
  Token token = kNoToken;   // negative unless the status is ok: kNoToken - take_back()
  float logprob = 0;        // of the token, where log-probabilities were asked for
  std::int32_t n_kept = 0;  // survivors, where `kept` was asked for; it may exceed the buffer
  std::int32_t n_top = 0;   // entries written to `top`

  // How many of the newest tokens a rewind takes back. It is 0 for any other status.
  [[nodiscard]] constexpr std::int32_t take_back() const {
    return token < 0 ? kNoToken - token : 0;
  }
};

}  // namespace tokendraw
