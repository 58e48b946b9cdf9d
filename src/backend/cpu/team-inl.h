// The one-thread team, with its loops compiled for a vector target. The shared code's loop bodies
// are inlined into them, so the compiler vectorises each for that target.
#if defined(TOKENDRAW_CPU_TEAM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_TEAM_INL_H
#undef TOKENDRAW_CPU_TEAM_INL_H
#else
#define TOKENDRAW_CPU_TEAM_INL_H
#endif

#include <hwy/highway.h>

#include "backend/cpu/group-inl.h"
#include "backend/cpu/scratch.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::cpu::HWY_NAMESPACE {

inline constexpr i32 kMostCounted = 10 * kLanes;

// Puts each key after as many as are larger. The keys all differ, as their ids do.
HWY_NOINLINE inline void sort_by_counting(Key* keys, i32 n) {
  const hn::ScalableTag<i64> d;
  constexpr i32 kRun = static_cast<i32>(hn::MaxLanes(d));
  constexpr Key kSign = Key{1} << 63;
  HWY_ALIGN i64 copy[kMostCounted];
  HWY_ALIGN i64 ranks[kRun];
  hn::Store(hn::Zero(d), d, copy + (n - 1) / kRun * kRun);
  for (i32 i = 0; i < n; ++i) copy[i] = static_cast<i64>(keys[i] ^ kSign);
  for (i32 first = 0; first < n; first += kRun) {
    const auto own = hn::Load(d, copy + first);
    auto larger = hn::Zero(d);
    for (i32 i = 0; i < n; ++i)
      larger = hn::Sub(larger, hn::VecFromMask(d, hn::Lt(own, hn::Set(d, copy[i]))));
    hn::Store(larger, d, ranks);
    for (i32 i = first; i < lesser(first + kRun, n); ++i)
      keys[ranks[i - first]] = static_cast<Key>(copy[i]) ^ kSign;
  }
}

struct VectorTeam : SoloTeam {
  static constexpr i32 kLanes = HWY_NAMESPACE::kLanes;

  const hwy::Sorter* sorter;

  template <class Body>
  HWY_FLATTEN static void each(i32 n, Body body) {
    Body local = body;  // nothing can alias a copy, so its captures stay in registers
    for (i32 i = 0; i < n; ++i) local(i);
  }

  template <class Accumulator, class Body>
  HWY_FLATTEN static Accumulator fold(i32 n, Accumulator start, Body body) {
    Body local = body;
    Accumulator accumulator = start;
    for (i32 i = 0; i < n; ++i) local(accumulator, i);
    return Accumulator(accumulator);
  }

  template <class Test, class Body>
  HWY_FLATTEN static void each_where(i32 n, Test test, Body body) {
    const Test local_test = test;
    Body local = body;
    HWY_ALIGN float passed[kGroupSize];
    for (i32 base = 0; base < n; base += kGroupSize) {
      if (n - base >= kGroupSize) {
        for (i32 i = 0; i < kGroupSize; ++i) passed[i] = local_test(base + i) ? 1 : 0;
      } else {
        for (i32 i = 0; i < kGroupSize; ++i)
          passed[i] = base + i < n && local_test(base + i) ? 1 : 0;
      }
      u64 bits = lanes_where(passed,
                             [](auto flags) HWY_ATTR { return hn::Ne(flags, hn::Zero(Floats())); });
      for (; bits != 0; bits &= bits - 1) local(base + lowest_bit(bits));
    }
  }

  template <class Fetch, class Body>
  HWY_FLATTEN static void each_fetched(i32 n, Fetch fetch, Body body) {
    each(n, [=](i32 i) { body(fetch(i)); });
  }

  // The library's sort is quicker once it is in the caches, but fetching its code takes 5 µs.
  void sort(Key* keys, i32 n) const {
    if (n > kMostCounted) return (*sorter)(keys, n, hwy::SortDescending());
    if (n > 1) sort_by_counting(keys, n);
  }

  void sort(u32* values, i32 n) const {
    if (n > 1) (*sorter)(values, n, hwy::SortDescending());
  }
};

// As any team's, but it finds the terms in runs, which vectorise.
template <class Term>
HWY_FLATTEN Reached first_reaching(VectorTeam& /*team*/, i32 n, u64 target, Term term) {
  constexpr i32 kChunk = 16;
  u64 terms[kChunk];
  u64 before = 0;
  i32 i = 0;
  for (; i + kChunk <= n; i += kChunk) {
#pragma GCC unroll 1
    for (i32 j = 0; j < kChunk; ++j) terms[j] = term(i + j);
    for (i32 j = 0; j < kChunk; before += terms[j++]) {
      if (before + terms[j] >= target) return {i + j, before};
    }
  }
  SoloTeam solo;
  const Reached rest =
      first_reaching(solo, n - i, target - before, [&](i32 j) { return term(i + j); });
  return {i + rest.index, before + rest.before};
}

}  // namespace tokendraw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
