// Adds runs of logits to a tally, in loops that the compiler vectorises.
#if defined(TOKENDRAW_CPU_ADDER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_ADDER_INL_H
#undef TOKENDRAW_CPU_ADDER_INL_H
#else
#define TOKENDRAW_CPU_ADDER_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <type_traits>

#include "numeric/noise.h"
#include "numeric/widen.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::cpu::HWY_NAMESPACE {

template <class Tally>
inline constexpr std::size_t kFloatSums = 0;

template <class Tally>
  requires requires { Tally::sums; }
inline constexpr std::size_t kFloatSums<Tally> = std::extent_v<decltype(Tally::sums)>;

template <class Tally>
class Adder {
 public:
  explicit Adder(const Tally& empty) : tally_(empty) {}

  // n is whole groups.
  HWY_NOINLINE HWY_FLATTEN void add(const float* logits, i32 n) {
    run(n, [logits](Tally& tally, i32 i) { tally.add(logits[i]); });
  }

  // n is whole pairs of groups. Order does not matter, so a word widens where it lies.
  HWY_NOINLINE HWY_FLATTEN void add_bf16(const u16* logits, i32 n) {
    run(n / 2, [logits](Tally& tally, i32 i) {
      u32 pair = 0;
      memcpy(&pair, logits + i64{2} * i, sizeof(pair));
      tally.add(bits_as<float>(pair << 16));
      tally.add(bits_as<float>(pair & 0xFFFF0000U));
    });
  }

  [[nodiscard]] Tally total() const {
    Tally tally = tally_;
    if constexpr (kSums > 0) {
      for (std::size_t k = 0; k < kSums; ++k) {
        for (const float share : shares_[k]) tally.sums[k] += share;
      }
    }
    return tally;
  }

 private:
  static constexpr std::size_t kSums = kFloatSums<Tally>;

  template <class Add>
  HWY_INLINE void run(i32 n, Add add_one) {
    Tally tally = tally_;
    if constexpr (kSums == 0) {
      // One vector's chain of operations is too long to keep the processor busy.
#pragma GCC unroll 4
      for (i32 i = 0; i < (n & -kGroupSize); ++i) add_one(tally, i);
      tally_ = tally;
    } else {
      // No compiler reorders a sum of floats, so each member of a group has a share of its own.
      auto shares = shares_;
      for (i32 first = 0; first < n; first += kGroupSize) {
        for (i32 i = 0; i < kGroupSize; ++i) {
          for (std::size_t k = 0; k < kSums; ++k) tally.sums[k] = shares[k][i];
          add_one(tally, first + i);
          for (std::size_t k = 0; k < kSums; ++k) shares[k][i] = tally.sums[k];
        }
      }
      shares_ = shares;
    }
  }

  Tally tally_;
  std::array<std::array<float, kGroupSize>, kSums> shares_{};
};

}  // namespace tokendraw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
