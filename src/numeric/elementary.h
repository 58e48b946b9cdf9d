// exp and log as fixed sequences of IEEE operations, so that every back end gets the same bits.
// They have no branches, which lets loops over them vectorise.
#pragma once

#include <cmath>

#include "numeric/portable.h"

namespace tokendraw {

inline constexpr double kLn2 = 0.6931471805599453;
inline constexpr double kLog2E = 1.4426950408889634;

// Below this exponent exp2_f32 stops falling, which keeps its results clear of subnormals.
inline constexpr float kLeastExponent = -120;

// The larger of t and kLeastExponent. Negative floats order by their bits, and comparing those is
// one instruction where GCC would spend two.
TD_FN float bounded_exponent(float t) {
  return bits_as<float>(lesser(bits_as<u32>(t), bits_as<u32>(kLeastExponent)));
}

// 2^t for t <= 0, within 1.1e-7 of itself. 2^0 is exactly 1.
TD_FN float exp2_f32(float t) {
  constexpr float kRounder = 0x1.8p23F;
  t = bounded_exponent(t);
  const float shifted = t + kRounder;
  const float f = t - (shifted - kRounder);
  float p = 0x1.41fbbcp-13F;
  p = p * f + 0x1.5f3e54p-10F;
  p = p * f + 0x1.3b2d4cp-7F;
  p = p * f + 0x1.c6aee8p-5F;
  p = p * f + 0x1.ebfbdcp-3F;
  p = p * f + 0x1.62e430p-1F;
  return bits_as<float>(bits_as<u32>(p * f + 1) + (bits_as<u32>(shifted) << 23));
}

// The rough functions serve bounds alone, so they need not agree between back ends.
// rough_exp2(t) / 2^t, for t <= 0, varies by less than this factor.
#ifdef __CUDA_ARCH__
inline constexpr float kRoughExp2Spread = 1.00001F;
#else
inline constexpr float kRoughExp2Spread = 1.0616F;
#endif

TD_FN float rough_exp2(float t) {
  t = bounded_exponent(t);
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(t));
  return t;
#else
  // A float's bits are a straight line between powers of two. The sum holds t + 127 in fixed point.
  return bits_as<float>(bits_as<u32>(t + (512.0F + 127)) << 9);
#endif
}

// log2(x) - rough_log2(x) lies in [-1e-5, kRoughLog2Error], for a positive normal x.
inline constexpr float kRoughLog2Error = 0.087F;

TD_FN float rough_log2(float x) { return static_cast<float>(bits_as<i32>(x)) * 0x1p-23F - 127; }

// 2^t within 1e-15 of itself, with t clamped to [-1000, 1000].
TD_FN double exp2_f64(double t) {
  constexpr double kRounder = 0x1.8p52;
  t = clamped(t, -1000.0, 1000.0);
  const double shifted = t + kRounder;
  const double x = (t - (shifted - kRounder)) * kLn2;
  double p = 1;
  TD_UNROLL
  for (int k = 12; k >= 1; --k) p = 1 + p * (x * (1.0 / k));
  return bits_as<double>(bits_as<u64>(p) + (bits_as<u64>(shifted) << 52));
}

// log2 of a positive normal number, within 1e-15 of itself.
TD_FN double log2_f64(double x) {
  constexpr i64 kRootHalf = 0x3FE6A09E667F3BCD;
  const i64 exponent = (bits_as<i64>(x) - kRootHalf) >> 52;
  const auto mantissa = bits_as<double>(bits_as<u64>(x) - (static_cast<u64>(exponent) << 52));
  const double s = (mantissa - 1) / (mantissa + 1);
  double series = 0;
  TD_UNROLL
  for (int k = 19; k >= 1; k -= 2) series = series * (s * s) + 1.0 / k;
  return static_cast<double>(exponent) + 2 * kLog2E * s * series;
}

// -ln(v), given both v and u = 1 - v, so that small results keep their relative precision.
TD_FN float minus_log(float v, float u) {
  constexpr i32 kRootHalf = 0x3F3504F3;
  const i32 exponent = (bits_as<i32>(v) - kRootHalf) >> 23;
  const auto mantissa = bits_as<float>(bits_as<u32>(v) - (static_cast<u32>(exponent) << 23));
  const float deficit = exponent == 0 ? u : 1 - mantissa;
  const float s = deficit / (2 - deficit);
  const float z = s * s;
  const float series = 2 + z * (2.0F / 3 + z * (2.0F / 5 + z * (2.0F / 7 + z * (2.0F / 9))));
  return s * series - static_cast<float>(exponent) * static_cast<float>(kLn2);
}

// The nearest float, or the largest one where that would be infinite.
TD_FN float saturate(double x) { return clamped(static_cast<float>(x), -kLargest, kLargest); }

}  // namespace tokendraw
