// Adds runs of logits to a reduction, in loops that the compiler vectorises.
#if defined(TOKENDRAW_CPU_ADDER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_ADDER_INL_H
#undef TOKENDRAW_CPU_ADDER_INL_H
#else
#define TOKENDRAW_CPU_ADDER_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <numeric>
#include <type_traits>

#include "backend/cpu/estimates-inl.h"
#include "backend/cpu/scratch.h"
#include "stages/reductions.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::cpu::HWY_NAMESPACE {

template <class Reduction>
inline constexpr std::size_t kFloatSums = 0;

template <class Reduction>
  requires requires { Reduction::sums; }
inline constexpr std::size_t kFloatSums<Reduction> = std::extent_v<decltype(Reduction::sums)>;

// A sum of to_mass(amount) in 32-bit words, which spares converting each amount to a double. One
// rounding leaves its units of 2^-20 in a float's low bits, and another the rest, in units of mass.
struct SplitMass {
  static constexpr i32 kMostTokens = 2048;
  static constexpr float kCoarse = 0x1p3F;
  static constexpr float kFine = 0x1.8p-17F;

  u32 coarse = 0;
  u32 fine = 0;

  // The amount is at most 1.
  void add(float amount) {
    const float rounded = amount + kCoarse;
    coarse += bits_as<u32>(rounded);
    fine += bits_as<u32>(amount + ((kCoarse + kFine) - rounded));
  }

  [[nodiscard]] Mass mass_of(u32 n_tokens) const {
    return (Mass{coarse - n_tokens * bits_as<u32>(kCoarse)} << 20) +
           static_cast<Mass>(static_cast<i32>(fine - n_tokens * bits_as<u32>(kFine)));
  }
};

// Adds n logits, which are whole groups, to a MassReduction or an EntropyReduction whose top is
// finite. That spares the test in Weigher::gap.
template <class Reduction>
HWY_INLINE void add_masses(Reduction& tally, const float* logits, i32 n) {
  constexpr bool kHasSurprise = std::is_same_v<Reduction, EntropyReduction>;
  const float top = tally.weigher.top();
  const float scale = tally.weigher.scale();
  for (i32 first = 0; first < n; first += SplitMass::kMostTokens) {
    const i32 size = lesser(n - first, SplitMass::kMostTokens) & -kGroupSize;
    SplitMass mass;
    SplitMass surprise;
    // One vector's chain of operations is too long to keep the processor busy.
#pragma GCC unroll 8
    for (i32 i = 0; i < size; ++i) {
      const float exponent = (logits[first + i] - top) * scale;
      const float weight = exp2_f32(exponent);
      mass.add(weight);
      if constexpr (kHasSurprise) surprise.add(weight * -bounded_exponent(exponent));
    }
    tally.mass += mass.mass_of(static_cast<u32>(size));
    if constexpr (kHasSurprise) tally.surprise += surprise.mass_of(static_cast<u32>(size));
  }
}

HWY_NOINLINE inline void widen_groups(const u16* from, DType type, i32 n, float* to) {
  for (i32 i = 0; i < n; i += kGroupSize) widen_group(from + i, type, to + i);
}

template <class Reduction>
class Adder {
 public:
  explicit Adder(const Reduction& empty) : tally_(empty) {}

  // n is whole groups.
  HWY_NOINLINE HWY_FLATTEN void add(const float* logits, i32 n) {
    if constexpr (kIsEstimate) {
      add_in_runs(n, [&](Shares<kSums>& shares, i32 first, i32 size)
                         HWY_ATTR { estimate(tally_, logits + first, size, shares); });
    } else if constexpr (std::is_same_v<Reduction, MassReduction> ||
                         std::is_same_v<Reduction, EntropyReduction>) {
      if (tally_.weigher.top() < kInfinity) return add_masses(tally_, logits, n);
      // Only the logits at +inf weigh anything, and they are no surprise.
      for (i32 i = 0; i < (n & -kGroupSize); ++i)
        tally_.mass += logits[i] == kInfinity ? to_mass(1.F) : 0;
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
    if constexpr (kSums > 0 && !kIsEstimate) {
      // A rough sum costs so little that a separate pass to widen 16-bit logits would be noticed,
      // so this widens them as it adds.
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
        reduction.sums[k] = static_cast<float>(std::reduce(totals_[k].begin(), totals_[k].end()));
      }
    }
    return reduction;
  }

 private:
  static constexpr std::size_t kSums = kFloatSums<Reduction>;
  static constexpr bool kIsEstimate = !requires(Reduction own) { own.add(0.F); };

  // No compiler reorders a sum of floats, so each place in a group has its own accumulator. Short
  // runs, which add_run(shares, first, size) adds up from 0, keep the rounding error small.
  template <class AddRun>
  HWY_INLINE void add_in_runs(i32 n, AddRun add_run) {
    constexpr i32 kRun = 32 * kGroupSize;
    for (i32 first = 0; first < n; first += kRun) {
      Shares<kSums> shares{};
      add_run(shares, first, lesser(n - first, kRun));
      for (std::size_t k = 0; k < kSums; ++k) {
        for (i32 i = 0; i < kGroupSize / 4; ++i) {
          const float* at = &shares[k][i];
          totals_[k][i] += (at[0] + at[16]) + (at[32] + at[48]);
        }
      }
    }
  }

  template <class Add>
  HWY_INLINE void add_roughly(i32 n, Add add_one) {
    Reduction reduction = tally_;
    add_in_runs(n, [&](Shares<kSums>& shares, i32 begin, i32 size) HWY_ATTR {
      for (i32 first = begin; first < begin + size; first += kGroupSize) {
        for (i32 i = 0; i < kGroupSize; ++i) {
          for (std::size_t k = 0; k < kSums; ++k) reduction.sums[k] = shares[k][i];
          add_one(reduction, first + i);
          for (std::size_t k = 0; k < kSums; ++k) shares[k][i] = reduction.sums[k];
        }
      }
    });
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
  std::array<std::array<double, kGroupSize / 4>, kSums> totals_{};
};

}  // namespace tokendraw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
