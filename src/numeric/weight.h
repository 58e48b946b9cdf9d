// Weights are exp((logit - top) / temperature). Sums of them are integers, so that the order of
// adding cannot matter.
#pragma once

#include "numeric/elementary.h"

namespace tokendraw {

// A sum of amounts in units of 2^-40. One amount is at most 1, so 2^22 of them fit.
using Mass = u64;

inline constexpr double kMassUnit = 0x1p-40;

// How close to a threshold counts as reaching it, relative to the threshold.
inline constexpr double kSlack = 0x1p-22;

// Rounds an amount in [0, 4096) to the nearest unit.
TD_FN Mass to_mass(double amount) {
  constexpr double kRounder = 0x1p12;
  return bits_as<u64>(amount + kRounder) - bits_as<u64>(kRounder);
}

TD_FN Mass to_mass(float amount) {
#ifdef __CUDA_ARCH__
  return __float2ull_rn(amount * 0x1p40F);  // the same integer, without double arithmetic
#else
  return to_mass(double{amount});
#endif
}

TD_FN double to_real(Mass mass) { return static_cast<double>(static_cast<i64>(mass)) * kMassUnit; }

// The least mass that counts as `share` of `total`. It is at least 1 and never falls as total
// grows.
TD_FN Mass mass_to_reach(double share, Mass total) {
  return static_cast<Mass>(static_cast<i64>(share * (1 - kSlack) *
                                            static_cast<double>(static_cast<i64>(total)))) +
         1;
}

// The product of a chain's temperatures so far.
class Temperature {
 public:
  Temperature() = default;

  // value is positive.
  TD_FN explicit Temperature(double value) : Temperature(value, 1 / bounded(value)) {}

  [[nodiscard]] TD_FN Temperature operator*(const Temperature& other) const {
    return {value_ * other.value_, inverse_ * other.inverse_};
  }

  // What turns a difference of logits into a power of two.
  [[nodiscard]] TD_FN float scale() const { return scale_; }
  [[nodiscard]] TD_FN double value() const { return value_; }
  [[nodiscard]] TD_FN double inverse() const { return inverse_; }

 private:
  TD_FN Temperature(double value, double inverse)
      : value_(bounded(value)),
        inverse_(bounded(inverse)),
        scale_(saturate(greater(inverse_ * kLog2E, 0x1p-126))) {}

  TD_FN static double bounded(double x) { return clamped(x, 1e-100, 1e100); }

  double value_ = 1;
  double inverse_ = 1;
  float scale_ = static_cast<float>(kLog2E);
};

// Far beyond such a Temperature::scale(), rough arithmetic overflows where the exact does not.
TD_FN bool is_moderate(float scale) { return scale >= 0x1p-60F && scale <= 0x1p60F; }

// Turns logits into weights, relative to the largest surviving logit.
class Weigher {
 public:
  Weigher() = default;

  TD_FN Weigher(float top, const Temperature& temperature)
      : top_(top), scale_(temperature.scale()) {}

  // logit - top; 0 for the top itself, even at +inf.
  [[nodiscard]] TD_FN float gap(float logit) const { return logit == top_ ? 0 : logit - top_; }

  // log2 of the weight. It is finite for every input, -inf included.
  [[nodiscard]] TD_FN float exponent(float logit) const {
    return bounded_exponent(gap(logit) * scale_);
  }

  // The inverse of exponent(), but for rounding. It may be NaN where the top is +inf.
  [[nodiscard]] TD_FN float logit_at(float exponent) const { return top_ + exponent / scale_; }

  [[nodiscard]] TD_FN float top() const { return top_; }
  [[nodiscard]] TD_FN float scale() const { return scale_; }

  [[nodiscard]] TD_FN float weight(float logit) const { return exp2_f32(gap(logit) * scale_); }
  [[nodiscard]] TD_FN float rough_weight(float logit) const {
    return rough_exp2(gap(logit) * scale_);
  }
  [[nodiscard]] TD_FN Mass mass(float logit) const { return to_mass(weight(logit)); }

 private:
  float top_ = 0;
  float scale_ = 1;
};

}  // namespace tokendraw
