// Finding a cut in a wide row without sorting it. `floor` is the rank key of the last survivor, or
// anything between it and the next token.
#pragma once

#include "engine/bracket.h"
#include "engine/histogram.h"
#include "engine/outlined.h"

namespace tokendraw {

// A pass that appends the wanted tokens' keys, in no order. It counts past the capacity.
template <class Ranking>
struct Gather {
  KeyRange<Ranking> wanted;
  Key* keys;
  u32* counter;
  i32 capacity;

  template <class Passes>
  TD_FN void run(Passes& passes) const {
    passes.visit(
        {passes.source().maxima, wanted.group_floor()}, wanted.logits(),
        [floor = wanted.floor, ranking = wanted.ranking](Token id, float logit) {
          return admits(floor, logit, id) ? ranking.key(logit, id) : 0;
        },
        [self = *this, &team = passes.team()](Token, Key key) {
          if (key < self.wanted.low || key > self.wanted.high) return true;
          const u32 at = team.fetch_add(self.counter, 1);
          if (at < static_cast<u32>(self.capacity)) self.keys[at] = key;
          return at < static_cast<u32>(self.capacity);
        });
  }
};

// Writes the keys of the survivors within [low, high], in no order. Where they are more than
// `capacity`, it returns more than that and has written some of them.
template <class Passes, class Ranking>
TD_FN i32 gather(Passes& passes, Key floor, Ranking ranking, Key low, Key high, Key* keys,
                 i32 capacity) {
  auto& team = passes.team();
  u32* counter = passes.counter();
  // A visit syncs before it reports a token and after the last one.
  if (team.rank() == 0) *counter = 0;
  const Gather<Ranking> pass{{floor, ranking, low, high}, keys, counter, capacity};
  if constexpr (kIsAlone<Passes>) {
    pass.run(passes);
  } else {
    passes.share(pass);
  }
  const auto count = static_cast<i32>(*counter);
  team.sync();
  return count;
}

template <class Passes>
TD_FN i32 gather(Passes& passes, Key floor, Key* keys, i32 capacity) {
  return gather(passes, floor, ByRank{}, floor, ~Key{0}, keys, capacity);
}

// How many survivors have a key in [low, high]; some number above `most` where they are more. It
// overwrites the list.
template <class Passes, class Ranking>
TD_FN i32 count_within(Passes& passes, Key floor, Ranking ranking, Key low, Key high, i32 most) {
  return outlined(passes, [=](Passes& same) {
    return gather(same, floor, ranking, low, high, same.list(), most);
  });
}

// What bracket_by_sampling is to one thread: many do better with a histogram of the whole range.
template <class Passes, class Ranking, class Amount>
TD_FN Bracket bracket_by_histogram(Passes& passes, Key floor, Ranking ranking, Amount amount,
                                   Bracket known) {
  const DistanceBuckets buckets{logit_of(known.high)};
  passes.share(
      Histogram<Ranking, Amount>{{floor, ranking, known.low, known.high}, amount, buckets});
  const auto [bucket, before] =
      bucket_reaching<DistanceBuckets>(passes.team(), passes.list(), known.target);
  if (bucket == DistanceBuckets::kCount) return {1, 0, 0};
  return {greater(known.low, buckets.floor_of(bucket)),
          bucket > 0 ? buckets.floor_of(bucket - 1) - 1 : known.high, known.target - before};
}

// The key of the survivor at which the amounts, added in turn, reach the target; `low` where
// they never do. Every survivor's key lies in [low, high], and low is positive. Each round makes a
// histogram of the keys and keeps one bucket, until that bucket fits the list.
template <class Passes, class Ranking, class Amount>
TD_FN Key select(Passes& passes, Key floor, Ranking ranking, Key low, Key high, Amount amount,
                 u64 target) {
  auto& team = passes.team();
  const Source& source = passes.source();
  u64* list = passes.list();
  const Key never = low;

  Bracket near{low, high, target};
  const auto gather_near = [&] {
    return gather(passes, floor, ranking, near.low, near.high, list, kListCapacity);
  };
  // A visit by many threads cannot stop as soon as the list is full, so they narrow first.
  i32 count = kIsAlone<Passes> ? gather_near() : kMaxVocabulary;
  if (count > kListCapacity) {
    if constexpr (kIsAlone<Passes>) {
      near = bracket_by_sampling(passes, floor, ranking, amount, near);
    } else {
      near = bracket_by_histogram(passes, floor, ranking, amount, near);
    }
    if (near.low > near.high) return never;
    count = gather_near();
  }
  while (count > kListCapacity) {
    const KeyBuckets buckets = KeyBuckets::over(near.low, near.high);
    const Histogram<Ranking, Amount, KeyBuckets> histogram{
        {floor, ranking, near.low, near.high}, amount, buckets};
    histogram.clear(passes);
    histogram.run(passes);
    const Reached bucket = bucket_reaching<KeyBuckets>(team, list, near.target);
    if (bucket.index == KeyBuckets::kCount) return never;
    near.target -= bucket.before;
    near.high -= static_cast<u64>(bucket.index) << buckets.shift;
    near.low = near.high - lesser((u64{1} << buckets.shift) - 1, near.high - near.low);
    count = gather_near();
  }
  team.sort(list, count);
  const i32 last = first_reaching(team, count, near.target, [&](i32 i) {
                     return amount(source.logit(id_of(list[i])));
                   }).index;
  const Key key = last < count ? list[last] : never;
  team.sync();
  return key;
}

}  // namespace tokendraw
