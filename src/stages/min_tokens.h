#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Bans the stop tokens while the output is short, unless the masks allow nothing else.
struct MinTokens {
  static constexpr Stage kStage = Stage::min_tokens;
  i32 count;
  Slice stops;
  Slice allowed;

  static std::optional<MinTokens> make(Builder& builder) {
    if (builder.settings.min_tokens <= 0 || builder.stop_tokens.empty()) return {};
    return MinTokens{builder.settings.min_tokens, builder.store(builder.stop_tokens),
                     builder.allowed};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    const History history = step.sequence.history;
    if (history.length - history.prompt >= count || only_stops_allowed(row.team(), step)) return;
    const Token* tokens = step.words(stops);
    row.team().each(stops.size, [&](i32 i) { row.edit(tokens[i], Edit::ban()); });
  }

  template <class Team>
  [[nodiscard]] TD_FN bool only_stops_allowed(Team& team, const Step& step) const {
    const auto* listed =
        allowed.size > 0 ? reinterpret_cast<const u32*>(step.words(allowed)) : nullptr;
    if (step.mask == nullptr && listed == nullptr) return stops.size == step.n_vocab;
    const auto bits = [listed, mask = step.mask, n = step.n_vocab](i32 group) {
      return allowed_in(mask, n, group) & allowed_in(listed, n, group);
    };
    const Token* tokens = step.words(stops);
    const u64 n_allowed = sum_over(team, ceil_div(step.n_vocab, kGroupSize), [=](i32 group) {
      return static_cast<u64>(count_bits(bits(group)));
    });
    return n_allowed == sum_over(team, stops.size, [=](i32 i) {
             return (bits(tokens[i] / kGroupSize) >> (tokens[i] % kGroupSize)) & 1;
           });
  }
};

}  // namespace tokendraw
