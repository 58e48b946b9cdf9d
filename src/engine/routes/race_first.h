// The race route: draw first, and then prove that top-p keeps the winner.
//
// A token's score does not depend on who else runs. So a winner inside the nucleus is the answer,
// and one outside it rules out itself and every token that ranks after it. Rough sums nearly always
// tell which it is; docs/exactness.md derives their margins.
#pragma once

#include "numeric/key.h"

namespace tokendraw {

// `before` is the mass of the tokens that rank before a token, and `rest` is all the other mass.
// The caller rounds them against the answer, and `margin` covers what error is left.
TD_FN bool is_inside_nucleus(float p, float before, float rest, float margin) {
  return before * (1 - p) + margin < rest * p;
}

TD_FN bool is_outside_nucleus(float p, float before, float rest, float margin) {
  return before * (1 - p) > rest * p + margin;
}

enum class Proof : std::uint8_t { inside, outside, none };

// winner_from(floor) runs the race among the tokens that the floor admits, and prove(key) places
// its winner. Either may give up, with 0 or Proof::none, and then this returns 0.
template <class WinnerFrom, class Prove>
TD_FN Key race_first(Key& floor, WinnerFrom winner_from, Prove prove) {
  TD_NO_UNROLL
  for (;;) {
    const Key winner = winner_from(floor);
    const Proof proof = winner != 0 ? prove(winner) : Proof::none;
    if (proof != Proof::outside) return proof == Proof::inside ? winner : 0;
    floor = winner + 1;
  }
}

}  // namespace tokendraw
