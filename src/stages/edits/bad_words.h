#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Bans the token that would complete a phrase.
struct BadWords {
  static constexpr Traits kTraits{"bad_words", Effect::sparse_edit};
  Slice bounds;  // phrase i is the pool's words [bounds[i], bounds[i + 1])
  Window window;

  static StageSpec describe() {
    return {.position = Position::first,
            .section = "bans",
            .settings = {{.name = "bad_words_ids",
                          .place = &Settings::bad_words_ids,
                          .help = "Token sequences. Bans the token that would complete one. The "
                                  "vllm dialect leaves the prompt out",
                          .turns_on = true}}};
  }

  static std::optional<BadWords> make(Builder& builder) {
    std::vector<i32> bounds{static_cast<i32>(builder.pool.size())};
    for (const auto& phrase : builder.settings.bad_words_ids) {
      bounds.push_back(bounds.back() + builder.store(phrase).size);
      builder.reads_back(static_cast<i32>(phrase.size()));
    }
    if (bounds.size() == 1) return {};
    return BadWords{builder.store(bounds),
                    Window::of(-1, builder.settings.dialect != Dialect::vllm)};
  }

  [[nodiscard]] EditBounds edit_bounds() const {
    return {.most_tokens = bounds.size - 1, .bans = true};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    const History history = step.sequence.history;
    const i32* bound = step.words(bounds);
    row.team().each(bounds.size - 1, [&](i32 i) {
      const Token* phrase = step.pool + bound[i];
      const i32 lead = bound[i + 1] - bound[i] - 1;
      if (history.has_before(history.begin_of(window), history.length, phrase, lead)) {
        row.edit(phrase[lead], Edit::ban());
      }
    });
  }
};

}  // namespace tokendraw
