#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Bans some tokens at the start of the output.
struct BeginSuppress {
  static constexpr Traits kTraits{"begin_suppress", Effect::sparse_edit};
  Slice tokens;
  bool has_forced_start;

  static StageSpec describe() {
    return {.position = Position::first,
            .section = "places",
            .settings = {{.name = "begin_suppress_tokens",
                          .place = std::vector<Token>(),
                          .help = "Banned as the output's first token, or as its second where "
                                  "`forced_bos_token_id` gives the first",
                          .turns_on = true}}};
  }

  static std::optional<BeginSuppress> make(Builder& builder) {
    const auto banned = builder.get<std::vector<Token>>("begin_suppress_tokens");
    if (banned.empty()) return {};
    return BeginSuppress{builder.store(banned),
                         !builder.get<std::vector<Token>>("forced_bos_token_id").empty()};
  }

  [[nodiscard]] EditBounds edit_bounds() const {
    return {.most_tokens = tokens.size, .bans = true};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    const i32 n_output = step.length(false);
    const bool first_is_forced = has_forced_start && step.length(true) - n_output == 1;
    if (n_output != (first_is_forced ? 1 : 0)) return;
    const Token* banned = step.words(tokens);
    row.team().each(tokens.size, [&](i32 i) { row.edit(banned[i], Edit::ban()); });
  }
};

}  // namespace tokendraw
