// The head of a wide row's ranking, found through the group maxima. `top` is the largest logit.
#pragma once

#include "engine/outlined.h"
#include "engine/select.h"

namespace tokendraw {

// Calls body(id, ordered(logit)) for the tokens that the floor admits.
template <class Passes, class Body>
TD_FN void visit_from(Passes& passes, Key floor, Body body) {
  passes.visit(
      {passes.source().maxima, floor}, Range{logit_of(floor)},
      [=](Token id, float logit) { return admits(floor, logit, id) ? ordered(logit) : 0; },
      [=](Token id, u32 order) {
        if (order != 0) body(id, order);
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
  // Far more than were asked for means ties or a sorted row, and then a first few say enough.
  const i32 room = lesser(count * 8 + 128, i32{kListCapacity});
  i32 size = gather(passes, floor, list, room);
  if (size > room) {
    size = outlined(passes, [=](Passes& same) {
      // The list holds some of them, and their best are a better bound.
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
inline constexpr i32 kLikelyHead = 256;

// As select, in order of distance.
template <class Passes, class Amount>
TD_FN Key nearest_reaching(Passes& passes, Key floor, ByDistance order, Amount amount, u64 target) {
  const Key nearest = ByDistance::nearest();
  // A band among the head's tokens that stays clear of the rest is the band of the whole row.
  const float bound = passes.bound_for(kLikelyHead);
  const bool is_near = bound < order.top + order.offset;
  Key low = kAnyLive;
  for (Key from = is_near ? greater(floor, floor_at(bound)) : floor;; from = floor) {
    const Key cut = select(passes, from, order, low, nearest, amount, target);
    if (from == floor || order.range(cut, nearest).low >= bound) return cut;
    low = cut;  // more tokens can only reach the target sooner
  }
}

}  // namespace tokendraw
