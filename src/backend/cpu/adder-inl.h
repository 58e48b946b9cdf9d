// Adds runs of logits to a reduction, in loops that the compiler vectorises.
#if defined(TOKENDRAW_CPU_ADDER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_ADDER_INL_H
#undef TOKENDRAW_CPU_ADDER_INL_H
#else
#define TOKENDRAW_CPU_ADDER_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <type_traits>

#include "backend/cpu/group-inl.h"
#include "backend/cpu/scratch.h"
#include "stages/reductions.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::cpu::HWY_NAMESPACE {

template <class Reduction>
inline constexpr std::size_t kFloatSums = 0;

template <class Reduction>
  requires requires { Reduction::sums; }
inline constexpr std::size_t kFloatSums<Reduction> = std::extent_v<decltype(Reduction::sums)>;

// MassReduction's sum in 32-bit words, which spares converting each weight to a double. One
// rounding leaves a weight's units of 2^-20 in a float's low bits, and another the rest, in units
// of mass.
struct SplitMass {
  static constexpr i32 kMostTokens = 2048;
  static constexpr float kCoarse = 0x1p3F;
  static constexpr float kFine = 0x1.8p-17F;

  Weigher weigher;
  u32 coarse = 0;
  u32 fine = 0;

  void add(float logit) {
    const float weight = weigher.weight(logit);
    const float rounded = weight + kCoarse;
    coarse += bits_as<u32>(rounded);
    fine += bits_as<u32>(weight + ((kCoarse + kFine) - rounded));
  }

  [[nodiscard]] Mass mass_of(u32 n_tokens) const {
    return (Mass{coarse - n_tokens * bits_as<u32>(kCoarse)} << 20) +
           static_cast<Mass>(static_cast<i32>(fine - n_tokens * bits_as<u32>(kFine)));
  }
};

HWY_NOINLINE inline void widen_groups(const u16* from, DType type, i32 n, float* to) {
  for (i32 i = 0; i < n; i += kGroupSize) widen_group(from + i, type, to + i);
}

template <class Reduction>
class Adder {
 public:
  explicit Adder(const Reduction& empty) : tally_(empty) {}

  // n is whole groups.
  HWY_NOINLINE HWY_FLATTEN void add(const float* logits, i32 n) {
    if constexpr (std::is_same_v<Reduction, MassReduction>) {
      for (i32 first = 0; first < n; first += SplitMass::kMostTokens) {
        const i32 size = lesser(n - first, SplitMass::kMostTokens) & -kGroupSize;
        SplitMass sums{tally_.weigher};
        // One vector's chain of operations is too long to keep the processor busy.
#pragma GCC unroll 8
        for (i32 i = 0; i < size; ++i) sums.add(logits[first + i]);
        tally_.mass += sums.mass_of(static_cast<u32>(size));
      }
    } else if constexpr (kSums == 0) {
      Reduction reduction = tally_;
#pragma GCC unroll 4
      for (i32 i = 0; i < (n & -kGroupSize); ++i) reduction.add(logits[i]);
      tally_ = reduction;
    } else {
      add_roughly(n, [logits](Reduction& reduction, i32 i) { reduction.add(logits[i]); });
    }
  }

  // Adds a row's first n logits or nearly all of them, and returns how many: whole groups.
  i32 add_row(const void* row, DType type, i32 n) {
    n &= -(2 * kGroupSize);
    if (type == DType::f32) {
      add(static_cast<const float*>(row), n);
      return n;
    }
    const auto* halves = static_cast<const u16*>(row);
    if constexpr (kSums > 0) {
      // A rough sum costs so little that a separate pass to widen 16-bit logits would be noticed,
      // so this
      // widens them as it adds.
      if (type == DType::bf16) return add_bf16(halves, n);
    }
    HWY_ALIGN float logits[kBatch];
    for (i32 first = 0; first < n; first += kBatch) {
      const i32 size = lesser(n - first, kBatch);
      widen_groups(halves + first, type, size, logits);
      add(logits, size);
    }
    return n;
  }

  [[nodiscard]] Reduction total() const {
    Reduction reduction = tally_;
    if constexpr (kSums > 0) {
      for (std::size_t k = 0; k < kSums; ++k) {
        for (const float share : shares_[k]) reduction.sums[k] += share;
      }
    }
    return reduction;
  }

 private:
  static constexpr std::size_t kSums = kFloatSums<Reduction>;

  // No compiler reorders a sum of floats, so each place in a group has its own accumulator.
  template <class Add>
  HWY_INLINE void add_roughly(i32 n, Add add_one) {
    Reduction reduction = tally_;
    auto shares = shares_;
    for (i32 first = 0; first < n; first += kGroupSize) {
      for (i32 i = 0; i < kGroupSize; ++i) {
        for (std::size_t k = 0; k < kSums; ++k) reduction.sums[k] = shares[k][i];
        add_one(reduction, first + i);
        for (std::size_t k = 0; k < kSums; ++k) shares[k][i] = reduction.sums[k];
      }
    }
    shares_ = shares;
  }

  // Order does not matter, so a word widens where it lies.
  HWY_NOINLINE HWY_FLATTEN i32 add_bf16(const u16* logits, i32 n) {
    add_roughly(n / 2, [logits](Reduction& reduction, i32 i) {
      u32 pair = 0;
      memcpy(&pair, logits + i64{2} * i, sizeof(pair));
      reduction.add(bits_as<float>(pair << 16));
      reduction.add(bits_as<float>(pair & 0xFFFF0000U));
    });
    return n;
  }

  Reduction tally_;
  std::array<std::array<float, kGroupSize>, kSums> shares_{};
};

}  // namespace tokendraw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
