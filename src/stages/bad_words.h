#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Bans the token that would complete a phrase.
struct BadWords {
  static constexpr Stage kStage = Stage::bad_words;
  Slice bounds;  // phrase i is the pool's words [bounds[i], bounds[i + 1])
  Window window;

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
