// Closing in on a cut from a sample of the row. On one thread a histogram costs several times a
// sweep, so it pays to guess first. A wrong guess only narrows the search less.
#pragma once

#include "engine/order.h"

namespace tokendraw {

// The cut has a key in [low, high], where the amounts from `high` on reach the target.
struct Bracket {
  Key low;
  Key high;
  u64 target;
};

// The amounts of the tokens whose value in an order is above `high`, and at least `low`.
template <class Order, class Amount>
struct BracketTally {
  Order order;
  Amount amount;
  float low;
  float high;
  u64 before = 0;
  u64 reached = 0;

  TD_FN void add(float logit) {
    const float value = logit > -kInfinity ? order.value(logit) : logit;
    const u64 own = amount(logit);
    before += value > high ? own : 0;
    reached += value >= low ? own : 0;
  }
};

// Where the running sum of the amounts at places [0, n) may well meet the goal: within three
// standard deviations. A place outside them is -1 or n.
struct Places {
  i32 first;
  i32 last;
};

template <class AmountAt>
TD_FN Places places_near(double goal, i32 n, AmountAt amount_at) {
  Places places{-1, 0};
  for (double sum = 0, squares = 0; places.last < n; ++places.last) {
    const auto amount = static_cast<double>(static_cast<i64>(amount_at(places.last)));
    sum += amount;
    squares += amount * amount;
    if ((sum - goal) * (sum - goal) <= 9 * squares) continue;
    if (sum > goal) break;
    places.first = places.last;
  }
  return places;
}

// For a team of one. It overwrites the list. The result is empty where the target is never reached.
template <class Passes, class Order, class Amount>
TD_FN Bracket narrowed(Passes& passes, Key floor, Order order, Amount amount, Bracket known) {
  const Source& source = passes.source();
  const i32 stride = greater(ceil_div(source.n_vocab, i32{kListCapacity}), 16) | 1;
  Key* sample = passes.list();
  i32 size = 0;
  for (Token id = 0; id < source.n_vocab; id += stride) {
    const float logit = source.logit(id);
    sample[size] = order.key(logit, id);
    size += admits(floor, logit, id) ? 1 : 0;
  }
  passes.team().sort(sample, size);

  // A sample misses the few tokens that hold most of a mass, so a mass is counted from the end.
  const bool backwards = amount.total != 0;
  const auto place = [=](i32 i) { return backwards ? size - 1 - i : i; };
  const u64 goal = backwards ? amount.total - lesser(known.target, amount.total) : known.target;
  const Places near = places_near(static_cast<double>(goal) / stride, size, [&](i32 i) {
    return amount(source.logit(id_of(sample[place(i)])));
  });
  const i32 first = place(backwards ? near.last : near.first);
  const i32 last = place(backwards ? near.first : near.last);
  const float high = logit_of(first >= 0 ? sample[first] : known.high);
  const float low = logit_of(last < size ? sample[last] : known.low);

  const Key lowest = floor_at(low);
  const Key highest = make_key(high, 0);
  const auto sums = passes.sweep(greater(floor, floor_at(order.range(lowest, highest).low)),
                                 BracketTally<Order, Amount>{order, amount, low, high});
  if (sums.before >= known.target)
    return {greater(known.low, highest + 1), known.high, known.target};
  if (sums.reached < known.target) return {known.low, lowest - 1, known.target - sums.reached};
  return {greater(known.low, make_key(low, source.n_vocab)), lesser(known.high, highest),
          known.target - sums.before};
}

}  // namespace tokendraw
