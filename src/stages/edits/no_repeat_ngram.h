#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Bans the tokens that would repeat an n-gram of the window.
struct NoRepeatNgram {
  static constexpr Traits kTraits{"no_repeat_ngram", Effect::sparse_edit};
  i32 size;
  Window window;
  Slice exempt;

  static StageSpec describe() {
    return {.position = Position::first,
            .section = "bans",
            .settings = {{.name = "no_repeat_ngram_size",
                          .place = &Settings::no_repeat_ngram_size,
                          .help = "Bans a token that would repeat an n-gram of this size",
                          .range = kNotNegative,
                          .turns_on = true},
                         {.name = "no_repeat_ngram_window",
                          .place = &Settings::no_repeat_ngram_window,
                          .help = "The window that holds those n-grams",
                          .range = kFromMinusOne},
                         {.name = "no_repeat_ngram_exempt_tokens",
                          .place = &Settings::no_repeat_ngram_exempt_tokens,
                          .help = "Tokens that `no_repeat_ngram_size` never bans"}},
            .requirement = "no_repeat_ngram needs a size and a window other than 0"};
  }

  static std::optional<NoRepeatNgram> make(Builder& builder) {
    const Settings& settings = builder.settings;
    const Window window = Window::of(settings.no_repeat_ngram_window, true);
    if (settings.no_repeat_ngram_size <= 0 || window.size == 0) return {};
    builder.needs.ngram_window = window.size;
    builder.reads_back(window.size);
    return NoRepeatNgram{settings.no_repeat_ngram_size, window,
                         builder.store_set(settings.no_repeat_ngram_exempt_tokens)};
  }

  [[nodiscard]] EditBounds edit_bounds() const {
    return {.most_tokens = window.size, .bans = true};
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
