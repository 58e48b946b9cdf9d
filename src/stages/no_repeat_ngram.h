#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Bans the tokens that would repeat an n-gram of the window.
struct NoRepeatNgram {
  static constexpr Stage kStage = Stage::no_repeat_ngram;
  i32 size;
  Window window;
  Slice exempt;

  static std::optional<NoRepeatNgram> make(Builder& builder) {
    const Settings& settings = builder.settings;
    const Window window = Window::of(settings.no_repeat_ngram_window, true);
    if (settings.no_repeat_ngram_size <= 0 || window.size == 0) return {};
    builder.needs.ngram_window = window.size;
    builder.reads_back(window.size);
    return NoRepeatNgram{settings.no_repeat_ngram_size, window,
                         builder.store_set(settings.no_repeat_ngram_exempt_tokens)};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    const History history = step.sequence.history;
    const Token* text = history.tokens;
    const i32 begin = history.begin_of(window);
    const auto ban = [&](Token token) {
      if (!step.holds(exempt, token)) row.edit(token, Edit::ban());
    };
    if (size == 1) {
      row.team().each(history.length - begin, [&](i32 i) { ban(text[begin + i]); });
    } else {
      step.sequence.ngram_repeats.find(row.team(), text, begin, history.length, size - 1,
                                       [&](i32 lag, i32) {
                                         ban(text[history.length - lag]);
                                         return true;
                                       });
    }
  }
};

}  // namespace tokendraw
