#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Bans the stop tokens while the output is short, unless the masks allow nothing else.
struct MinTokens {
  static constexpr Traits kTraits{"min_tokens", Effect::sparse_edit};
  i32 count;
  Slice stops;
  Slice allowed;
  bool counts_prompt;

  static StageSpec describe() {
    return {.position = Position::first,
            .section = "bans",
            .settings = {{.name = "min_tokens",
                          .place = &Settings::min_tokens,
                          .help = "Bans the stop tokens while the output is shorter, unless the "
                                  "mask and `allowed_token_ids` allow nothing else",
                          .range = kNotNegative,
                          .aliases = {"min_new_tokens"},
                          .turns_on = true},
                         {.name = "min_length",
                          .place = std::int32_t{0},
                          .help = "The same for the whole history, where `min_tokens` is 0",
                          .range = kNotNegative,
                          .turns_on = true,
                          .replaced_by = "min_tokens"},
                         {.name = "stop_token_ids",
                          .place = &Settings::stop_token_ids,
                          .help = "The stop tokens, beside the vocabulary's end tokens"}}};
  }

  static std::optional<MinTokens> make(Builder& builder) {
    const bool counts_prompt = builder.settings.min_tokens <= 0;
    const char* setting = counts_prompt ? "min_length" : "min_tokens";
    const auto count = builder.get<std::int32_t>(setting);
    if (count <= 0) return {};
    return MinTokens{count, builder.store(builder.stop_tokens_for(setting)), builder.allowed,
                     counts_prompt};
  }

  [[nodiscard]] EditBounds edit_bounds() const { return {.most_tokens = stops.size, .bans = true}; }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    if (step.length(counts_prompt) >= count || only_stops_allowed(row.team(), step)) return;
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
