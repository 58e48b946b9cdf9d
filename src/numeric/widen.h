// Exact widening of 16-bit logits.
#pragma once

#include "numeric/portable.h"
#include "tokendraw/types.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace tokendraw {

TD_FN float widen_bf16(u16 bits) { return bits_as<float>(u32{bits} << 16); }

TD_FN float widen_f16(u16 bits) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(bits));
#else
  const i32 magnitude = bits & 0x7FFF;
  const auto subnormal = bits_as<i32>(static_cast<float>(magnitude) * 0x1p-24F);
  const i32 normal = (magnitude << 13) + (magnitude >= 0x7C00 ? 224 << 23 : 112 << 23);
  const auto widened = static_cast<u32>(magnitude < 0x0400 ? subnormal : normal);
  return bits_as<float>(widened | (u32{bits} & 0x8000U) << 16);
#endif
}

TD_FN float widen(u16 bits, DType type) {
  return type == DType::f16 ? widen_f16(bits) : widen_bf16(bits);
}

TD_FN float element(const void* row, DType type, i64 index) {
#ifdef __CUDA_ARCH__
  // With no branch, so that many such loads can be in flight.
  const i32 wide = type == DType::f32 ? 1 : 0;
  const u16* halves = static_cast<const u16*>(row) + (index << wide);
  const u32 low = __ldg(halves);
  const u32 high = __ldg(halves + wide);
  const float half = widen_f16(static_cast<u16>(high));
  return type == DType::f16 ? half : bits_as<float>(high << 16 | low * wide);
#else
  if (type == DType::f32) return static_cast<const float*>(row)[index];
  return widen(static_cast<const u16*>(row)[index], type);
#endif
}

}  // namespace tokendraw
