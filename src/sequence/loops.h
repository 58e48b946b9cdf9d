// Finds a loop at the end of the output: one run of tokens, several times over.
//
// It keeps no state, so there is none to roll back, and its cost does not grow with the history.
// One vector pass over the allowed periods compares the newest token for each, and only a period
// that passes is compared further.
#pragma once

#include "numeric/team.h"
#include "sequence/history.h"

namespace tokendraw {

struct LoopRule {
  i32 shortest = 1;
  i32 longest = 0;  // period; 0 finds no loop
  i32 count = 2;

  // The least period of a loop that the output ends with at position `end`, or 0.
  template <class Team>
  TD_FN i32 period_at(Team& team, const History& history, i32 end) const {
    const i32 most = lesser(longest, (end - greater(history.prompt, 0)) / count);
    if (most < shortest) return 0;
    const Token* last = history.tokens + end - 1;
    i32 least = most + 1;
    Mismatch mismatch;
    team.each_where(
        least - shortest,
        [newest = *last, nearest = last - shortest](i32 i) { return nearest[-i] == newest; },
        [&](i32 i) {
          if (shortest + i < least && repeats(last, shortest + i, mismatch)) least = shortest + i;
        });
    const auto below_most = static_cast<i32>(team.max(static_cast<u64>(most + 1 - least)));
    return below_most > 0 ? most + 1 - below_most : 0;
  }

 private:
  // Two tokens that differ, by their distances from the newest.
  struct Mismatch {
    i32 newer = 0;
    i32 older = 0;
  };

  // In text that nearly loops, the tokens that broke one period break its multiples too. So they
  // are tried first.
  [[nodiscard]] TD_FN bool repeats(const Token* last, i32 period, Mismatch& known) const {
    const i32 n_pairs = period * (count - 1);
    const auto differs = [=](i32 back) {
      return back >= 0 && back < n_pairs && last[-back] != last[-back - period];
    };
    if (differs(known.newer) || differs(known.older - period)) return false;
    i32 back = 1;
    while (back < n_pairs && last[-back] == last[-back - period]) ++back;
    known = {back, back + period};
    return back >= n_pairs;
  }
};

}  // namespace tokendraw
