// Finding a cut in a wide row without sorting it. `floor` is the rank key of the last survivor, or
// anything between it and the next token.
#pragma once

#include "engine/bracket.h"

namespace tokendraw {

// Writes the keys of the survivors within [low, high], in no order. Where they are more than
// `capacity`, it returns more than that and has written some of them.
template <class Passes, class Ranking>
TD_FN i32 gather(Passes& passes, Key floor, Ranking ranking, Key low, Key high, Key* keys,
                 i32 capacity) {
  auto& team = passes.team();
  u32* counter = passes.counter();
  LogitRange range = ranking.range(low, high);
  range.low = greater(range.low, logit_of(floor));
  // A visit syncs before it reports a token and after the last one.
  if (team.rank() == 0) *counter = 0;
  passes.visit(
      {passes.source().maxima, greater(floor, floor_at(range.low))}, range,
      [=](Token id, float logit) { return admits(floor, logit, id) ? ranking.key(logit, id) : 0; },
      [=, &team](Token, Key key) {
        if (key < low || key > high) return true;
        const u32 at = team.fetch_add(counter, 1);
        if (at < static_cast<u32>(capacity)) keys[at] = key;
        return at < static_cast<u32>(capacity);
      });
  const auto count = static_cast<i32>(*counter);
  team.sync();
  return count;
}

template <class Passes>
TD_FN i32 gather(Passes& passes, Key floor, Key* keys, i32 capacity) {
  return gather(passes, floor, ByRank{}, floor, ~Key{0}, keys, capacity);
}

// The key of the survivor at which the amounts, added in turn, reach the target; `low` where
// they never do. Every survivor's key lies in [low, high], and low is positive. Each round makes a
// histogram of the keys and keeps one bucket, until that bucket fits the list.
template <class Passes, class Ranking, class Amount>
TD_FN Key select(Passes& passes, Key floor, Ranking ranking, Key low, Key high, Amount amount,
                 u64 target) {
  constexpr i32 kBucketBits = 12;
  constexpr i32 kBuckets = 1 << kBucketBits;
  constexpr i32 kAmountBits = 48;
  static_assert(kBuckets <= kListCapacity);
  auto& team = passes.team();
  const Source& source = passes.source();
  u64* list = passes.list();
  const Key never = low;

  i32 count = gather(passes, floor, ranking, low, high, list, kListCapacity);
  if constexpr (std::decay_t<decltype(team)>::size() == 1) {
    if (count > kListCapacity) {
      const Bracket near = bracket_by_sampling(passes, floor, ranking, amount, {low, high, target});
      if (near.low > near.high) return never;
      low = near.low;
      high = near.high;
      target = near.target;
      count = gather(passes, floor, ranking, low, high, list, kListCapacity);
    }
  }
  while (count > kListCapacity) {
    const i32 shift = greater(bit_width(high - low) - kBucketBits, 0);
    LogitRange range = ranking.range(low, high);
    range.low = greater(range.low, logit_of(floor));
    team.each(kBuckets, [=](i32 i) { list[i] = 0; });
    passes.visit(
        {source.maxima, greater(floor, floor_at(range.low))}, range,
        [=](Token id, float logit) {
          const Key below_high = high - ranking.key(logit, id);
          const u64 entry = (below_high >> shift) << kAmountBits | amount(logit);
          return admits(floor, logit, id) & (below_high <= high - low) ? entry : 0;
        },
        [=, &team](Token, u64 entry) {
          team.add(&list[entry >> kAmountBits], entry & ((u64{1} << kAmountBits) - 1));
          return true;
        });
    const Reached bucket = first_reaching(team, kBuckets, target, [=](i32 i) { return list[i]; });
    if (bucket.index == kBuckets) return never;
    target -= bucket.before;
    high -= static_cast<u64>(bucket.index) << shift;
    low = high - lesser((u64{1} << shift) - 1, high - low);
    count = gather(passes, floor, ranking, low, high, list, kListCapacity);
  }
  team.sort(list, count);
  const i32 last = first_reaching(team, count, target, [&](i32 i) {
                     return amount(source.logit(id_of(list[i])));
                   }).index;
  const Key key = last < count ? list[last] : never;
  team.sync();
  return key;
}

}  // namespace tokendraw
