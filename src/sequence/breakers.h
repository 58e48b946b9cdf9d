// DRY's breakers, as one flat array that a device can use as it is.
#pragma once

#include "numeric/portable.h"
#include "tokendraw/types.h"

namespace tokendraw {

// The words are: count, the longest breaker's length, the size of the bitmap; a bitmap of the
// tokens that start a breaker; `count` triples (head, the tail's offset in the words, the tail's
// length), sorted by head; then the tails.
class BreakerTable {
 public:
  static constexpr i32 kHeaderWords = 3;

  BreakerTable() = default;
  TD_FN explicit BreakerTable(const i32* words) : words_(words) {}

  [[nodiscard]] TD_FN const i32* words() const { return words_; }
  [[nodiscard]] TD_FN i32 longest() const { return words_[1]; }

  // Whether some breaker starts with this token.
  [[nodiscard]] TD_FN bool is_head(Token token) const {
    return token / 32 < words_[2] && ((words_[kHeaderWords + token / 32] >> (token % 32)) & 1) != 0;
  }

  // The length of the longest breaker that text[0, size) starts with, or 0. size is at least 1.
  [[nodiscard]] TD_FN i32 match(const Token* text, i32 size) const {
    const Token head = text[0];
    if (!is_head(head)) return 0;
    i32 best = 0;
    for (i32 i = first_with(head); i < words_[0] && triple(i)[0] == head; ++i) {
      const i32 length = triple(i)[2] + 1;
      if (length <= best || length > size) continue;
      const Token* tail = words_ + triple(i)[1];
      i32 same = 1;
      while (same < length && text[same] == tail[same - 1]) ++same;
      if (same == length) best = length;
    }
    return best;
  }

 private:
  [[nodiscard]] TD_FN const i32* triple(i32 i) const {
    return words_ + kHeaderWords + words_[2] + i64{3} * i;
  }

  [[nodiscard]] TD_FN i32 first_with(Token head) const {
    i32 low = 0;
    for (i32 high = words_[0]; low < high;) {
      const i32 middle = (low + high) / 2;
      if (triple(middle)[0] < head) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  const i32* words_ = nullptr;
};

}  // namespace tokendraw
