// Loading one group of a row as f32, with its edits and mask applied.
#if defined(TOKENDRAW_CPU_GROUP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_GROUP_INL_H
#undef TOKENDRAW_CPU_GROUP_INL_H
#else
#define TOKENDRAW_CPU_GROUP_INL_H
#endif

#include <hwy/highway.h>

#include "engine/source.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
inline constexpr i32 kLanes = static_cast<i32>(hn::MaxLanes(Floats()));

// For a pass whose arithmetic keeps the processor from running ahead of it. It may point anywhere.
HWY_INLINE void prefetch_after(const float* logits) {
  const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(logits) + (4 << 10);
  __builtin_prefetch(reinterpret_cast<const void*>(ahead));  // NOLINT(*-no-int-to-ptr)
}

// The mask of the lanes that hold a group's chosen tokens from `first` on.
template <class D>
HWY_INLINE auto lanes_of(D d, u64 chosen, i32 first) {
  const u64 bits = chosen >> first;
  return hn::LoadMaskBits(d, reinterpret_cast<const std::uint8_t*>(&bits));
}

// A bit for each of 64 values, set where test(vector) says so.
template <class Test>
HWY_INLINE u64 lanes_where(const float* values, Test test) {
  const Floats d;
  u64 chosen = 0;
  for (i32 i = 0; i < kGroupSize; i += kLanes) {
    u64 bits = 0;
    hn::StoreMaskBits(d, test(hn::LoadU(d, values + i)), reinterpret_cast<std::uint8_t*>(&bits));
    chosen |= bits << i;
  }
  return chosen;
}

HWY_INLINE void widen_group(const u16* HWY_RESTRICT from, DType type, float* HWY_RESTRICT to) {
  if (type == DType::bf16) {
    for (i32 i = 0; i < kGroupSize; ++i) to[i] = widen_bf16(from[i]);
    return;
  }
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  const hn::Rebind<hwy::float16_t, Floats> halves;
  for (i32 i = 0; i < kGroupSize; i += kLanes) {
    const auto half = hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from + i));
    hn::StoreU(hn::PromoteTo(Floats(), half), Floats(), to + i);
  }
#else
  // Highway's software conversion would turn -inf into a number.
  for (i32 i = 0; i < kGroupSize; ++i) to[i] = widen_f16(from[i]);
#endif
}

HWY_NOINLINE inline const float* load_any_group(const Source& source, i32 group, float* buffer) {
  const Floats d;
  const i32 first = group * kGroupSize;
  const u64 edited = source.edited_in(group);
  const u64 allowed = allowed_in(source.mask, source.n_vocab, group);
  const float* overlay = source.overlay + first;
  const float* logits = buffer;
  if (edited == ~u64{0}) {
    logits = overlay;
  } else if (source.stride == 3 && source.n_vocab - first > kGroupSize) {
    // The only strided rows that stay in place are records of f32: see strided-inl.h.
    for (i32 i = 0; i < kGroupSize; i += kLanes) {
      hn::Vec<Floats> logit, second, third;
      hn::LoadInterleaved3(d, static_cast<const float*>(source.data) + i64{3} * (first + i), logit,
                           second, third);
      hn::StoreU(logit, d, buffer + i);
    }
  } else if (HWY_UNLIKELY(source.n_vocab - first < kGroupSize || source.stride != 1)) {
    for (i32 i = 0; i < kGroupSize; ++i) {
      buffer[i] = first + i < source.n_vocab ? source.raw(first + i) : 0;
    }
  } else if (source.type == DType::f32) {
    logits = static_cast<const float*>(source.data) + first;
  } else {
    widen_group(static_cast<const u16*>(source.data) + first, source.type, buffer);
  }
  const bool blends = edited != 0 && logits != overlay;
  if (!blends && allowed == ~u64{0}) return logits;
  for (i32 i = 0; i < kGroupSize; i += kLanes) {
    auto value = hn::LoadU(d, logits + i);
    if (blends) value = hn::IfThenElse(lanes_of(d, edited, i), hn::Load(d, overlay + i), value);
    hn::StoreU(hn::IfThenElse(lanes_of(d, allowed, i), value, hn::Set(d, -kInfinity)), d,
               buffer + i);
  }
  return buffer;
}

// Returns the group's 64 logits: in place where they can be, and otherwise written to `buffer`.
HWY_INLINE const float* load_group(const Source& source, i32 group, float* buffer) {
  const bool is_plain = source.type == DType::f32 && source.stride == 1 && source.mask == nullptr &&
                        group < group_of(source.n_vocab) && source.edited_in(group) == 0;
  return is_plain ? static_cast<const float*>(source.data) + i64{group} * kGroupSize
                  : load_any_group(source, group, buffer);
}

// The largest of a group's logits, or NaN where one of them is.
HWY_INLINE float maximum_of(const float* logits) {
  const Floats d;
  auto most = hn::LoadU(d, logits);
  auto numbers = hn::Eq(most, most);
  for (i32 i = kLanes; i < kGroupSize; i += kLanes) {
    const auto value = hn::LoadU(d, logits + i);
    most = hn::Max(most, value);
    numbers = hn::And(numbers, hn::Eq(value, value));
  }
  return hn::AllTrue(d, numbers) ? hn::GetLane(hn::MaxOfLanes(d, most)) : kUnknownMaximum;
}

}  // namespace tokendraw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
