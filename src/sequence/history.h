#pragma once

#include "numeric/portable.h"
#include "tokendraw/types.h"

namespace tokendraw {

// The part of a history that a stage looks at: at most `size` of the newest tokens.
struct Window {
  i32 size = 0;
  bool with_prompt = true;

  // From a setting, where -1 is everything.
  static Window of(i32 last_n, bool with_prompt) {
    return {last_n < 0 ? kMaxHistory : lesser(last_n, kMaxHistory), with_prompt};
  }
};

struct History {
  Token* tokens = nullptr;
  i32 length = 0;
  i32 prompt = 0;  // how many of the tokens are the prompt

  [[nodiscard]] TD_FN i32 begin_of(Window window) const {
    return greater(length - window.size, window.with_prompt ? 0 : prompt);
  }

  // Whether tokens[begin, end) ends with the phrase.
  [[nodiscard]] TD_FN bool has_before(i32 begin, i32 end, const Token* phrase, i32 size) const {
    if (end - begin < size) return false;
    for (i32 i = 1; i <= size; ++i) {
      if (tokens[end - i] != phrase[size - i]) return false;
    }
    return true;
  }
};

}  // namespace tokendraw
