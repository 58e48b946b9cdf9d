#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Allows only the tokens that are listed for the next place of the history, if any of them is live.
struct ForcedTokens {
  static constexpr Traits kTraits{"forced_tokens", Effect::mask};
  Slice pairs;  // a position, then a token
  bool counts_prompt;

  static StageSpec describe() {
    return {.position = Position::first,
            .section = "places",
            .settings = {{.name = "forced_bos_token_id",
                          .place = std::vector<Token>(),
                          .help = "Forced when the history holds exactly one token",
                          .turns_on = true},
                         {.name = "forced_decoder_ids",
                          .place = std::vector<ForcedToken>(),
                          .help = "`[[n, token], ...]`. Forces the token when the history holds n "
                                  "tokens. A null token forces nothing",
                          .turns_on = true}}};
  }

  static std::optional<ForcedTokens> make(Builder& builder) {
    std::vector<i32> words = pairs_at(1, builder, "forced_bos_token_id");
    for (const auto [position, token] : builder.get<std::vector<ForcedToken>>("forced_decoder_ids"))
      words.insert(words.end(), {position, token});
    if (words.empty()) return {};
    return ForcedTokens{builder.store(words), true};
  }

  static std::vector<i32> pairs_at(i32 position, const Builder& builder, const char* setting) {
    const auto tokens = builder.get<std::vector<Token>>(setting);
    if (tokens.size() > kMaxForcedTokens)
      refuse(setting, "holds more than " + std::to_string(kMaxForcedTokens) + " tokens");
    std::vector<i32> words;
    for (const Token token : tokens) words.insert(words.end(), {position, token});
    return words;
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    const i32* words = step.words(pairs);
    const i32 position = step.length(counts_prompt);
    bool any_is_live = false;
    row.team().sync();
    for (i32 i = 0; i < pairs.size; i += 2)
      any_is_live |= words[i] == position && row.is_live(words[i + 1]);
    if (!any_is_live) return;
    row.allow_only([words, position, size = pairs.size](i32 group) {
      u64 allowed = 0;
      for (i32 i = 0; i < size; i += 2) {
        if (words[i] == position && words[i + 1] / kGroupSize == group)
          allowed |= u64{1} << (words[i + 1] % kGroupSize);
      }
      return allowed;
    });
  }
};

// Forces an end token as the last that a length limit has room for. It runs as a ForcedTokens.
struct ForcedEnd {
  static constexpr Traits kTraits{"forced_end", Effect::mask};

  static StageSpec describe() {
    return {
        .position = Position::first,
        .section = "places",
        .settings = {{.name = "forced_eos_token_id",
                      .place = std::vector<Token>(),
                      .help = "One of these is forced as the last token that a limit has room for",
                      .turns_on = true},
                     {.name = "forced_eos_new_tokens",
                      .place = std::int32_t{0},
                      .help = "That limit, on the output. 0 is none. A request's `max_new_tokens` "
                              "gives it",
                      .range = kNotNegative},
                     {.name = "forced_eos_length",
                      .place = std::int32_t{0},
                      .help = "That limit, on the whole history, where there is none on the "
                              "output. A request's `max_length` gives it",
                      .range = kNotNegative,
                      .replaced_by = "forced_eos_new_tokens"}},
        .requirement = "a forced end needs forced_eos_token_id, and max_new_tokens or max_length"};
  }

  static std::optional<ForcedTokens> make(Builder& builder) {
    const auto n_new = builder.get<std::int32_t>("forced_eos_new_tokens");
    const i32 limit = n_new > 0 ? n_new : builder.get<std::int32_t>("forced_eos_length");
    const std::vector<i32> words =
        ForcedTokens::pairs_at(limit - 1, builder, "forced_eos_token_id");
    if (limit == 0 || words.empty()) return {};
    return ForcedTokens{builder.store(words), n_new == 0};
  }
};

}  // namespace tokendraw
