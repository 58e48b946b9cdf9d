// The arithmetic of the estimates in stages/reductions.h. It may fuse and differ between targets,
// since an estimate only ever proves that the exact sum is not needed.
#if defined(TOKENDRAW_CPU_ESTIMATES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_ESTIMATES_INL_H
#undef TOKENDRAW_CPU_ESTIMATES_INL_H
#else
#define TOKENDRAW_CPU_ESTIMATES_INL_H
#endif

#include <hwy/highway.h>

#include <array>

#include "backend/cpu/group-inl.h"
#include "stages/reductions.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::cpu::HWY_NAMESPACE {

// A rough reduction's sums, with an accumulator for each place in a group.
template <std::size_t kSums>
using Shares = std::array<std::array<float, kGroupSize>, kSums>;

// 2^t within 3e-6 of itself, for t in [-100, 0]: a power of two, times a polynomial in the rest.
HWY_INLINE hn::Vec<Floats> estimate_exp2(hn::Vec<Floats> t) {
  const Floats d;
  const auto polynomial = [d](hn::Vec<Floats> fraction) HWY_ATTR {
    constexpr float kTerms[] = {0x1.bb7c92p-7F, 0x1.aa1400p-5F, 0x1.ee798cp-3F, 0x1.62d166p-1F,
                                0x1.00002cp+0F};
    auto sum = hn::Set(d, kTerms[0]);
    for (i32 i = 1; i < 5; ++i) sum = hn::MulAdd(sum, fraction, hn::Set(d, kTerms[i]));
    return sum;
  };
#if HWY_TARGET == HWY_AVX3
  // Highway has neither operation. With a full mask, GCC 12 does not warn of an undefined operand.
  const auto fraction =
      _mm512_maskz_reduce_ps(0xFFFF, t.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
  return {_mm512_maskz_scalef_ps(0xFFFF, polynomial({fraction}).raw, t.raw)};
#else
  const auto whole = hn::Floor(t);
  const auto power = hn::ShiftLeft<23>(hn::BitCast(Ints(), hn::Add(whole, hn::Set(d, 0x1.8p23F))));
  return hn::BitCast(d, hn::Add(hn::BitCast(Ints(), polynomial(hn::Sub(t, whole))), power));
#endif
}

// Each `estimate` adds n logits, which are whole groups, to the shares of its reduction's sums.

template <int kSums>
HWY_INLINE void estimate(const WeightEstimate<kSums>& wanted, const float* logits, i32 n,
                         Shares<std::size_t{kSums}>& shares) {
  const Floats d;
  const auto top = hn::Set(d, wanted.weigher.top());
  const auto scale = hn::Set(d, wanted.weigher.scale());
  for (i32 first = 0; first < n; first += kGroupSize) {
    TD_UNROLL
    for (i32 i = 0; i < kGroupSize; i += kLanes) {
      if (i % 16 == 0) prefetch_after(logits + first + i);
      const auto gap = hn::Sub(hn::LoadU(d, logits + first + i), top);
      const auto exponent = hn::Max(hn::Mul(gap, scale), hn::Set(d, -100));
      const auto weight = estimate_exp2(exponent);
      hn::StoreU(hn::Add(hn::LoadU(d, &shares[0][i]), weight), d, &shares[0][i]);
      if constexpr (kSums > 1)
        hn::StoreU(hn::NegMulAdd(weight, exponent, hn::LoadU(d, &shares[1][i])), d, &shares[1][i]);
    }
  }
}

HWY_INLINE void estimate(const SpreadEstimate& wanted, const float* logits, i32 n,
                         Shares<3>& shares) {
  const Floats d;
  const auto pivot = hn::Set(d, wanted.pivot);
  for (i32 first = 0; first < n; first += kGroupSize) {
    TD_UNROLL
    for (i32 i = 0; i < kGroupSize; i += kLanes) {
      if (i % 16 == 0) prefetch_after(logits + first + i);
      const auto logit = hn::LoadU(d, logits + first + i);
      const auto is_live = hn::Gt(logit, hn::Set(d, -kInfinity));
      const auto distance = hn::IfThenElseZero(is_live, hn::Sub(logit, pivot));
      const auto count = hn::LoadU(d, &shares[0][i]);
      hn::StoreU(hn::IfThenElse(is_live, hn::Add(count, hn::Set(d, 1)), count), d, &shares[0][i]);
      hn::StoreU(hn::Add(hn::LoadU(d, &shares[1][i]), distance), d, &shares[1][i]);
      hn::StoreU(hn::MulAdd(distance, distance, hn::LoadU(d, &shares[2][i])), d, &shares[2][i]);
    }
  }
}

}  // namespace tokendraw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
