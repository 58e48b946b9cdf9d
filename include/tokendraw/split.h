// For an integration that runs the start of a request somewhere else, such as in a ggml graph, and
// the rest here. It tells what the planner knows of each stage.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tokendraw/sampler.h"

namespace tokendraw {

// What a sparse edit may do in any one step.
struct EditBounds {
  std::int32_t most_tokens = 0;
  float repeat = 1;  // as in split::TokenEdit; it is the same for all of a stage's tokens
  bool bans = false;
  bool adds = false;
  bool adds_infinity = false;
  bool only_lowers = false;
  bool reads_history = true;
};

namespace split {

// A cut that keeps a prefix of the ranking, by one of three rules.
struct Cut {
  Stage stage;             // top_k, top_p or min_p. A temperature of 0 is a top_k of 1.
  std::int64_t count;      // k, or the fewest that it keeps
  float share = 0;         // p
  double temperature = 1;  // the product of those before it
};

// At most one of the three is set. A stage with none needs the engine.
struct PlannedStage {
  Stage stage;
  std::optional<EditBounds> edits;
  std::optional<Cut> cut;
  std::optional<double> temperature;  // a fixed one above 0
};

// An entry for each of request.stages().
TOKENDRAW_API std::span<const PlannedStage> planned_stages(const Request& request);

using StageSet = std::uint64_t;

constexpr StageSet set_of(Stage stage) { return StageSet{1} << static_cast<int>(stage); }

// Sampler::draw without the first run of each of those stages. `first_stage` and `last_stage` count
// the stages that are left. It needs the CPU back end unless the set is empty.
TOKENDRAW_API Draw draw_without(StageSet skipped, Sampler& sampler, Sequence& sequence,
                                const Logits& logits, const DrawOptions& options = {});

// A sequence learns from a draw only if it next accepts the drawn token. These two are for hosts
// that may accept another, and do nothing unless a stage that learns has just drawn.

// Learns from the latest draw at once. A roll-back does not undo it.
TOKENDRAW_API void learn_now(Sequence& sequence);
// Learns from the latest draw when `token` is accepted next.
TOKENDRAW_API void learn_on_accepting(Sequence& sequence, Token token);

// In f32: a positive logit is divided by `repeat` and any other multiplied, and then `add` is
// added. A finite logit saturates. An `add` of -infinity bans.
struct TokenEdit {
  Token token;
  float repeat;
  float add;
};

// Sets `edits` to what request.stages()[stage], a sparse edit, does to the sequence's next row. It
// has one entry a token, by rising id.
TOKENDRAW_API void list_edits(Sequence& sequence, std::size_t stage, std::vector<TokenEdit>& edits);

}  // namespace split
}  // namespace tokendraw
