// The best tokens of a wide row, found through the group maxima. `top` is the largest logit.
#pragma once

#include "engine/outlined.h"
#include "engine/select.h"

namespace tokendraw {

// Calls body(id, sortable(logit)) for the tokens that the floor admits.
template <class Passes, class Body>
TD_FN void visit_from(Passes& passes, Key floor, Body body) {
  passes.visit(
      {passes.source().maxima, floor}, LogitRange{logit_of(floor)},
      [=](Token id, float logit) { return admits(floor, logit, id) ? sortable(logit) : 0; },
      [=](Token id, u32 bits) {
        if (bits != 0) body(id, bits);
        return true;
      });
}

template <class Passes>
TD_FN Key select_rank(Passes& passes, float top, Key floor, i32 rank) {
  return outlined(passes, [=](Passes& same) {
    return select(same, floor, ByRank{}, floor, make_key(top, 0), ByCount{},
                  static_cast<u64>(rank));
  });
}

// Sorts the best `count` that the floor admits into the list, and returns how many there are.
template <class Passes>
TD_FN i32 list_best(Passes& passes, float top, Key floor, i32 count) {
  Key* list = passes.list();
  floor = greater(floor, floor_at(count == 1 ? top : passes.bound_for(count)));
  // The bound admits far too many only where logits tie or the row is sorted. So the first try
  // stops early, and what it has found by then gives a better bound.
  const i32 room = lesser(count * 8 + 128, i32{kListCapacity});
  i32 size = gather(passes, floor, list, room);
  if (size > room) {
    size = outlined(passes, [=](Passes& same) {
      same.team().sort(list, room);
      const Key bound = list[count - 1];
      const i32 again = gather(same, bound, list, kListCapacity);
      if (again <= kListCapacity) return again;
      return gather(same, select_rank(same, top, bound, count), list, kListCapacity);
    });
  }
  passes.team().sort(list, size);
  return lesser(size, count);
}

// A floor that admits the best `rank` of those that `floor` does; the key of that token where there
// are so many.
template <class Passes>
TD_FN Key key_within(Passes& passes, float top, Key floor, i32 rank) {
  return outlined(passes, [=](Passes& same) {
    if (rank > same.source().n_vocab && rank > kShortLimit) return floor;
    if (rank > kShortLimit) return select_rank(same, top, floor, rank);
    const Key key = same.list()[list_best(same, top, floor, rank) - 1];
    same.team().sync();
    return key;
  });
}

// On a peaked row, a cut at a mass falls among about this many of the best tokens.
inline constexpr i32 kLikelyBest = 256;

// A logit above which the tokens hold at least `target` of the mass: all the lighter ones together
// weigh less than what is left, but for rounding. A histogram from there skips most of a long tail.
TD_FN float bound_holding(const ByMass& mass, Mass target, i32 n_vocab) {
  const auto each = static_cast<float>(to_real(mass.total - lesser(target, mass.total) + 1)) /
                    static_cast<float>(n_vocab);
  return greater(-kLargest, mass.weigher.logit_at(rough_log2(each)));
}

}  // namespace tokendraw
