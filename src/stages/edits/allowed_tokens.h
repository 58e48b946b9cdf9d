#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Bans every token outside a list.
struct AllowedTokens {
  static constexpr Traits kTraits{"allowed_token_ids", Effect::mask};
  Slice mask;

  static StageSpec describe() {
    return {.position = Position::first,
            .section = "bans",
            .settings = {{.name = "allowed_token_ids",
                          .place = &Settings::allowed_token_ids,
                          .help = "Bans every other token",
                          .turns_on = true}}};
  }

  static std::optional<AllowedTokens> make(Builder& builder) {
    const auto& tokens = builder.settings.allowed_token_ids;
    if (!tokens) return {};
    if (tokens->empty())
      refuse("allowed_token_ids", "is empty, which allows no token; leave it out to allow all");
    std::vector<i32> bits(static_cast<std::size_t>(ceil_div(builder.needs.n_vocab, 32)));
    for (const Token token : *tokens) {
      bits[static_cast<std::size_t>(token / 32)] |= static_cast<i32>(1U << (token % 32));
    }
    builder.allowed = builder.store(bits);
    return AllowedTokens{builder.allowed};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    row.allow_only(
        [words = bits(step), n = step.n_vocab](i32 group) { return allowed_in(words, n, group); });
  }

  [[nodiscard]] TD_FN const u32* bits(const Step& step) const {
    return reinterpret_cast<const u32*>(step.words(mask));
  }
};

}  // namespace tokendraw
