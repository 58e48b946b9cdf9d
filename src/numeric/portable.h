// What lets one header compile for the host and for a CUDA device.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>

#ifdef __CUDACC__
#define TD_FN __host__ __device__ __forceinline__
#define TD_INLINE TD_FN
#define TD_OUTLINE __host__ __device__ __noinline__
#define TD_UNROLL _Pragma("unroll")
#define TD_UNROLL_BY_8 _Pragma("unroll 8")
#define TD_NO_UNROLL _Pragma("unroll 1")
#else
#define TD_FN inline
#define TD_INLINE inline __attribute__((always_inline))  // long, but in loops that must vectorise
#define TD_OUTLINE __attribute__((noinline))
#define TD_UNROLL _Pragma("GCC unroll 16")
#define TD_UNROLL_BY_8
#define TD_NO_UNROLL
#endif

namespace tokendraw {

using i32 = std::int32_t;
using i64 = std::int64_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kLargest = std::numeric_limits<float>::max();

template <class To, class From>
TD_FN To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// By value, unlike std::min and std::max, so that device code can pass host constants.
template <class T>
TD_FN T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
TD_FN T greater(T a, T b) {
  return a < b ? b : a;
}

template <class T>
TD_FN T clamped(T value, T low, T high) {
  return lesser(greater(value, low), high);
}

template <class T>
TD_FN constexpr T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

TD_FN bool is_nan(float x) { return x != x; }  // NOLINT(misc-redundant-expression)

TD_FN int count_bits(u64 x) {
#ifdef __CUDA_ARCH__
  return __popcll(x);
#else
  return __builtin_popcountll(x);
#endif
}

// The number of bits that x needs.
TD_FN int bit_width(u64 x) {
#ifdef __CUDA_ARCH__
  return 64 - __clzll(static_cast<long long>(x));
#else
  return x == 0 ? 0 : 64 - __builtin_clzll(x);
#endif
}

// The index of the lowest set bit of x, which is not 0.
TD_FN int lowest_bit(u32 x) {
#ifdef __CUDA_ARCH__
  return __ffs(static_cast<int>(x)) - 1;
#else
  return __builtin_ctz(x);
#endif
}

TD_FN int lowest_bit(u64 x) {
#ifdef __CUDA_ARCH__
  return __ffsll(static_cast<long long>(x)) - 1;
#else
  return __builtin_ctzll(x);
#endif
}

}  // namespace tokendraw
