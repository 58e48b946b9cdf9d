// Histograms of a row's tokens, which find a cut without a sort. They lie in the passes' list.
#pragma once

#include "engine/concepts.h"
#include "engine/rankings.h"

namespace tokendraw {

// Equal runs of keys, down from the highest. Each round of them narrows a range of keys 4,096
// times.
struct KeyBuckets {
  static constexpr i32 kBits = 12;
  static constexpr i32 kCount = 1 << kBits;

  i32 shift;

  TD_FN static KeyBuckets over(Key low, Key high) {
    return {greater(bit_width(high - low) - kBits, 0)};
  }

  [[nodiscard]] TD_FN u64 of(Key key, Key high) const { return (high - key) >> shift; }
};

// Buckets by a value's distance below an origin, 128 to each doubling from 2^-7 to 2^9. That suits
// logits, so one round nearly always leaves few enough to sort.
struct DistanceBuckets {
  static constexpr i32 kCount = 2048;

  float origin;

  [[nodiscard]] TD_FN u64 of(Key key, Key /*high*/) const {
    return static_cast<u64>(of_value(logit_of(key)));
  }

  // It never falls as the value does.
  [[nodiscard]] TD_FN i32 of_value(float value) const {
    const float distance = value == origin ? 0 : origin - value;
    return clamped((bits_as<i32>(distance) >> kDropped) - kFirst, 0, kCount - 1);
  }

  // Every value in this bucket or an earlier one reaches the result.
  [[nodiscard]] TD_FN float bound_of(i32 bucket) const {
    if (bucket >= kCount - 1) return -kLargest;
    return greater(origin - bits_as<float>((kFirst + bucket + 1) << kDropped), -kLargest);
  }

  // The floor that admits exactly those values. The subtraction rounds, so this bisects.
  [[nodiscard]] TD_FN Key floor_of(i32 bucket) const {
    return Key{least_where(bound_of(bucket), origin,
                           [&](float value) { return of_value(value) <= bucket; })}
           << 32;
  }

 private:
  static constexpr i32 kDropped = 16;  // of a distance's bits
  static constexpr i32 kFirst = (127 - 7) << 7;
};

// A pass that adds each wanted token's amount to its bucket.
template <class Ranking, class Amount, class Buckets = DistanceBuckets>
struct Histogram {
  static_assert(Buckets::kCount <= kListCapacity);

  KeyRange<Ranking> wanted;
  Amount amount;
  Buckets buckets;

  // It does not sync.
  template <class Passes>
  TD_FN static void clear(Passes& passes) {
    passes.team().each(Buckets::kCount, [list = passes.list()](i32 i) { list[i] = 0; });
  }

  template <class Passes>
  TD_FN void run(Passes& passes) const {
    constexpr i32 kAmountBits = 48;
    passes.visit(
        {passes.source().maxima, wanted.group_floor()}, wanted.logits(),
        [self = *this](Token id, float logit) {
          const KeyRange<Ranking>& range = self.wanted;
          const Key key = range.ranking.key(logit, id);
          const u64 entry = self.buckets.of(key, range.high) << kAmountBits | self.amount(logit);
          const bool is_within = range.high - key <= range.high - range.low;
          return admits(range.floor, logit, id) & is_within ? entry : 0;
        },
        [list = passes.list(), &team = passes.team()](Token, u64 entry) {
          team.add(&list[entry >> kAmountBits], entry & ((u64{1} << kAmountBits) - 1));
          return true;
        });
  }
};

// The bucket at which a histogram's sums reach the target. A thread adds up a run of buckets, so
// that one scan serves them all.
template <class Buckets, class Team>
TD_FN Reached bucket_reaching(Team& team, const u64* sums, u64 target) {
  constexpr i32 kRun = Team::size() == 1 ? 1 : Buckets::kCount / Team::size();
  Reached reached = first_reaching(team, Buckets::kCount / kRun, target, [=](i32 run) {
    u64 sum = 0;
    TD_UNROLL
    for (i32 i = 0; i < kRun; ++i) sum += sums[run * kRun + i];
    return sum;
  });
  reached.index *= kRun;
  while (reached.index < Buckets::kCount && reached.before + sums[reached.index] < target)
    reached.before += sums[reached.index++];
  team.sync();
  return reached;
}

}  // namespace tokendraw
