// For a back end that runs some of a request's stages somewhere else, and the rest here.
#pragma once

#include <cstdint>
#include <vector>

#include "tokendraw/sampler.h"

namespace tokendraw::split {

using StageSet = std::uint32_t;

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

// The fields of an Edit (stages/stage.h). One stage's edits all have the same `repeat`.
struct TokenEdit {
  Token token;
  float repeat;
  float add;
};

// The most tokens that request.stages()[stage] edits in a step, or -1 if it does anything else.
TOKENDRAW_API std::int32_t most_edits(const Request& request, std::size_t stage);

// Sets `edits` to what that stage does to the sequence's next row, one entry a token, by rising id.
TOKENDRAW_API void list_edits(Sequence& sequence, std::size_t stage, std::vector<TokenEdit>& edits);

}  // namespace tokendraw::split
