// What the groups' maxima tell without a look at the row: which groups a pass has to open, and a
// logit that the best tokens reach.
#if defined(TOKENDRAW_CPU_MAXIMA_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_MAXIMA_INL_H
#undef TOKENDRAW_CPU_MAXIMA_INL_H
#else
#define TOKENDRAW_CPU_MAXIMA_INL_H
#endif

#include <hwy/highway.h>

#include <utility>

#include "backend/cpu/packer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::cpu::HWY_NAMESPACE {

// Writes the open groups from `first` on, and returns the end of what it wrote.
HWY_NOINLINE inline i32* list_open(const Groups groups, i32 first, i32 n_groups, i32* end) {
  const float edge = logit_of(groups.floor);
  const i64 last_tied = last_id(groups.floor) / kGroupSize;
  for (; first < n_groups; first += kGroupSize) {
    const u64 chosen = chosen_from(groups.values + first, first, edge, last_tied);
    end += pack(chosen & allowed_in(nullptr, n_groups - first, 0), nullptr, first, nullptr, end);
  }
  return end;
}

// The k-th largest of n values, which are whole groups. It finds one bit at a time.
HWY_INLINE float kth_largest(const float* values, i32 n, i32 k) {
  const Floats d;
  u32 found = 0;
  for (u32 bit = 1U << 31; bit != 0; bit /= 2) {
    // Patterns below that of -inf are NaN, which every value has to count as reaching.
    const auto trial = hn::Set(d, from_sortable(greater(found | bit, sortable(-kInfinity))));
    std::size_t count = 0;
    for (i32 i = 0; i < n; i += kLanes)
      count += hn::CountTrue(d, hn::Ge(hn::LoadU(d, values + i), trial));
    found |= std::cmp_less(count, k) ? 0 : bit;
  }
  return from_sortable(found);
}

// Spreads the groups over a few times k bins. At least k tokens reach the k-th largest bin's
// maximum. Where the groups are too few, it spreads their tokens instead.
HWY_NOINLINE inline float bound_of_best(const Source& source, i32 k, float* bins) {
  const Floats d;
  const i32 n_groups = source.n_groups();
  const i32 n_bins = ceil_div(k * 5 / 2, kGroupSize) * kGroupSize;
  if (n_bins >= source.n_vocab) return -kLargest;
  for (i32 i = 0; i < n_bins; i += kLanes) hn::StoreU(hn::Set(d, -kLargest), d, bins + i);
  const auto deal = [=](i32 at, const float* values, i32 size) HWY_ATTR {
    for (i32 i = 0; i < size; i += kLanes) {
      const auto old = hn::LoadU(d, bins + at + i);
      const auto most = hn::Max(old, hn::LoadU(d, values + i));
      hn::StoreU(hn::IfThenElse(hn::FirstN(d, lesser(size - i, kLanes)), most, old), d,
                 bins + at + i);
    }
  };
  if (n_groups >= n_bins) {
    for (i32 from = 0; from < n_groups; from += n_bins)
      deal(0, source.maxima + from, lesser(n_bins, n_groups - from));
  } else {
    HWY_ALIGN float buffer[kGroupSize];
    for (i32 group = 0, at = 0; group < n_groups; ++group) {
      if (source.maxima[group] == -kInfinity) continue;
      deal(at, load_group(source, group, buffer), kGroupSize);
      at = at + kGroupSize < n_bins ? at + kGroupSize : 0;
    }
  }
  return kth_largest(bins, n_bins, k);
}

}  // namespace tokendraw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
