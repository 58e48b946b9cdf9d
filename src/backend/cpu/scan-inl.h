// The one read of the row: each group's largest logit. A vector of maxima comes from as many groups
// at once, so the reduction across lanes costs about three operations a group. Where a NaN may be
// near, the maxima are left unknown, for a careful second look.
#if defined(TOKENDRAW_CPU_SCAN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_SCAN_INL_H
#undef TOKENDRAW_CPU_SCAN_INL_H
#else
#define TOKENDRAW_CPU_SCAN_INL_H
#endif

#include <hwy/highway.h>

#include "backend/cpu/group-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::cpu::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR

HWY_INLINE u64 mask_of(const u32* mask, i32 group) {
  u64 bits = 0;
  memcpy(&bits, mask + i64{2} * group, sizeof(bits));
  return bits;
}

// Reads groups of f32. A running sum turns NaN if any logit is, and at times where none is.
template <bool kMasked>
struct FloatReader {
  using Lane = Floats;
  using Logit = float;
  const float* row;
  const u32* mask;
  hn::Vec<Floats> sum = hn::Zero(Floats());

  template <i32 kVectors>
  HWY_INLINE void join(const float* at, u64 bits, i32 first, hn::Vec<Floats>& most,
                       hn::Vec<Floats>& total) {
    const Floats d;
    if constexpr (kVectors == 1) {
      most = hn::LoadU(d, at + first);
#if HWY_COMPILER_GCC_ACTUAL && (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2)
      asm("" : "+v"(most.raw));  // or GCC loads it once for each use
#endif
      total = most;
      if (kMasked) most = hn::IfThenElse(lanes_of(d, bits, first), most, hn::Set(d, -kInfinity));
    } else {
      auto other_most = hn::Zero(d);
      auto other_total = hn::Zero(d);
      join<kVectors / 2>(at, bits, first, most, total);
      join<kVectors / 2>(at, bits, first + kVectors / 2 * kLanes, other_most, other_total);
      most = hn::Max(most, other_most);
      total = hn::Add(total, other_total);
    }
  }

  HWY_INLINE hn::Vec<Floats> read(i32 group) {
    auto most = hn::Zero(Floats());
    auto total = most;
    join<kGroupSize / kLanes>(row + i64{group} * kGroupSize, kMasked ? mask_of(mask, group) : 0, 0,
                              most, total);
    sum = hn::Add(sum, total);
    return most;
  }

  HWY_INLINE void finish(hn::Vec<Floats> maxima, float* out) {
    const Floats d;
    // All ones is a NaN. Given a branch, GCC would put off the maxima and spill what it loaded.
    const i32 unknown = static_cast<i32>(hn::AllTrue(d, hn::Eq(sum, sum))) - 1;
    hn::StoreU(hn::Or(maxima, hn::BitCast(d, hn::Set(Ints(), unknown))), d, out);
    sum = hn::Zero(d);
  }
};

// Reads groups of f16 or bf16 as integers that order as they do, and widens only the maxima.
template <bool kMasked>
struct HalfReader {
  using Lane = Ints;
  using Logit = std::int16_t;
  using Halves = hn::Repartition<std::int16_t, Floats>;
  const std::int16_t* row;
  const u32* mask;
  DType type;
  hn::Vec<Halves> least = hn::Zero(Halves());

  [[nodiscard]] HWY_INLINE std::int16_t infinity() const {
    return type == DType::f16 ? 0x7C00 : 0x7F80;
  }

  HWY_INLINE static hn::Vec<Halves> flip(hn::Vec<Halves> value) {
    return hn::Xor(value, hn::And(hn::ShiftRight<15>(value), hn::Set(Halves(), 0x7FFF)));
  }

  HWY_INLINE hn::Vec<Ints> read(i32 group) {
    const Halves d;
    const auto banned = hn::Set(d, static_cast<std::int16_t>(~infinity()));
    const u64 bits = kMasked ? mask_of(mask, group) : 0;
    auto most = banned;
    auto lowest = banned;
    for (i32 i = 0; i < kGroupSize; i += 2 * kLanes) {
      auto value = flip(hn::LoadU(d, row + i64{group} * kGroupSize + i));
      if (kMasked) value = hn::IfThenElse(lanes_of(d, bits, i), value, banned);
      most = i == 0 ? value : hn::Max(most, value);
      lowest = i == 0 ? value : hn::Min(lowest, value);
    }
    least = hn::Min(least, lowest);
    // The upper half of each 32-bit lane takes the larger of its pair, and decides from here on.
    const auto raised = hn::BitCast(d, hn::ShiftLeft<16>(hn::BitCast(Ints(), most)));
    return hn::BitCast(Ints(), hn::Max(most, raised));
  }

  // Leaves each maximum's 16 bits in the upper half of its float, which is all that bf16 needs.
  // A positive NaN is its group's maximum; a negative one lies below -inf.
  HWY_INLINE void finish(hn::Vec<Ints> maxima, float* out) {
    const Halves d;
    const auto lowest = hn::Set(d, static_cast<std::int16_t>(~infinity()));
    const i32 unknown = static_cast<i32>(hn::AllFalse(d, hn::Lt(least, lowest))) - 1;
    const auto bits =
        hn::And(hn::BitCast(Ints(), flip(hn::BitCast(d, maxima))), hn::Set(Ints(), ~0xFFFF));
    hn::StoreU(hn::BitCast(Floats(), hn::Or(bits, hn::Set(Ints(), unknown))), Floats(), out);
    least = hn::Zero(d);
  }
};

// Halves the lanes that each group has, so that one vector holds the groups of two.
template <class D>
HWY_INLINE hn::Vec<D> merged(D d, hn::Vec<D> low, hn::Vec<D> high) {
  return hn::Max(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
}

// A vector in which each of kCount groups has kLanes / kCount adjacent lanes. It prefetches as many
// groups from `next` on.
template <i32 kCount, class Reader>
HWY_INLINE auto reduce_groups(Reader& reader, i32 first, const typename Reader::Logit* next) {
  if constexpr (kCount == 1) {
    constexpr i32 kPerLine = 64 / sizeof(*next);
    for (i32 i = kGroupSize - kPerLine; i >= 0; i -= kPerLine) __builtin_prefetch(next + i);
    return reader.read(first);
  } else {
    constexpr i32 kHalf = kCount / 2;
    const auto high = reduce_groups<kHalf>(reader, first + kHalf, next + kHalf * kGroupSize);
    const auto low = reduce_groups<kHalf>(reader, first, next);
    return merged(typename Reader::Lane(), low, high);
  }
}

// It goes backwards, because the end of a row was written last, and is the likeliest to be cached.
// The rest may be in main memory, which the processor alone would fetch too late.
template <class Reader>
HWY_NOINLINE void scan_with(const Reader& start, i32 n_groups, float* maxima) {
  constexpr i32 kChunk = kLanes / 4;
  constexpr std::size_t kBytesAhead = 8 << 10;
  constexpr i32 kGroupsAhead = kBytesAhead / (kGroupSize * sizeof(*start.row));
  const typename Reader::Lane d;
  Reader reader = start;
  for (i32 end = n_groups; end > 0; end -= kLanes) {
    const i32 first = greater(end - kLanes, 0);  // the last vector overlaps the one before
    const auto* next = reader.row + i64{greater(first - kGroupsAhead, 0)} * kGroupSize;
    hn::Vec<typename Reader::Lane> runs[4];
    // Unrolled, each load would stride too far for the processor to fetch ahead of it.
#pragma GCC unroll 1
    for (i32 i = 3; i >= 0; --i)
      runs[i] = reduce_groups<kChunk>(reader, first + i * kChunk, next + i * kChunk * kGroupSize);
    reader.finish(merged(d, merged(d, runs[0], runs[1]), merged(d, runs[2], runs[3])),
                  maxima + first);
  }
}

template <bool kMasked>
HWY_INLINE void scan_whole_groups(const Source& source, i32 n_groups) {
  if (source.type == DType::f32) {
    scan_with(FloatReader<kMasked>{static_cast<const float*>(source.data), source.mask}, n_groups,
              source.maxima);
  } else {
    const auto* row = static_cast<const std::int16_t*>(source.data);
    scan_with(HalfReader<kMasked>{row, source.mask, source.type}, n_groups, source.maxima);
    if (source.type == DType::bf16) return;
    float* maxima = source.maxima;
    for (i32 i = 0; i < n_groups; ++i)
      maxima[i] = widen_f16(static_cast<u16>(bits_as<u32>(maxima[i]) >> 16));
  }
}

#endif

// Fills source.maxima. The source has no edits.
inline void scan(const Source& source) {
  i32 done = 0;
#if HWY_TARGET != HWY_SCALAR
  if (source.n_vocab >= kLanes * kGroupSize) {
    done = source.n_vocab / kGroupSize;
    if (source.mask != nullptr) {
      scan_whole_groups<true>(source, done);
    } else {
      scan_whole_groups<false>(source, done);
    }
  }
#endif
  HWY_ALIGN float buffer[kGroupSize];
  for (i32 group = done; group < source.n_groups(); ++group) {
    source.maxima[group] = maximum_of(load_group(source, group, buffer));
  }
}

}  // namespace tokendraw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
