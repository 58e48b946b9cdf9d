// Estimates where a cut falls from a sample of the row, and confirms that with one exact sum. On
// one thread a histogram of the whole row costs several times as much. A wrong estimate does no
// harm: it still tells on which side the cut lies.
#pragma once

#include "engine/rankings.h"

namespace tokendraw {

// The cut's key lies in [low, high]. `target` is what is left to reach after the tokens above
// `high`.
struct Bracket {
  Key low;
  Key high;
  u64 target;
};

// Adds up the amounts of the tokens whose ranking value is above `high`, and of those where it is
// at least `low`.
template <class Ranking, class Amount>
struct BracketReduction {
  Ranking ranking;
  Amount amount;
  float low;
  float high;
  u64 before = 0;
  u64 reached = 0;

  TD_FN void add(float logit) {
    const float value = logit > -kInfinity ? ranking.value(logit) : logit;
    const u64 own = amount(logit);
    before += value > high ? own : 0;
    reached += value >= low ? own : 0;
  }
};

// The places in the sorted sample between which the running sum is within three standard deviations
// of the goal. -1 and n stand for the ends.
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
template <class Passes, class Ranking, class Amount>
TD_FN Bracket bracket_by_sampling(Passes& passes, Key floor, Ranking ranking, Amount amount,
                                  Bracket known) {
  const Source& source = passes.source();
  const i32 stride = greater(ceil_div(source.n_vocab, i32{kListCapacity}), 16) | 1;
  Key* sample = passes.list();
  i32 size = 0;
  for (Token id = 0; id < source.n_vocab; id += stride) {
    const float logit = source.logit(id);
    sample[size] = ranking.key(logit, id);
    size += admits(floor, logit, id) ? 1 : 0;
  }
  passes.team().sort(sample, size);

  // A sample is likely to miss the few tokens that hold most of the mass. So for a mass, this
  // counts the many light tokens after the cut instead.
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
  const auto sums = passes.sweep(greater(floor, floor_at(ranking.range(lowest, highest).low)),
                                 BracketReduction<Ranking, Amount>{ranking, amount, low, high});
  if (sums.before >= known.target)
    return {greater(known.low, highest + 1), known.high, known.target};
  if (sums.reached < known.target) return {known.low, lowest - 1, known.target - sums.reached};
  return {greater(known.low, make_key(low, source.n_vocab)), lesser(known.high, highest),
          known.target - sums.before};
}

}  // namespace tokendraw
