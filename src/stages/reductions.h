// Reductions over a row's survivors, for row.reduce(). Each thread calls add(logit) on its own
// copy, with -inf where there is no token; `add` has no branches, so that it vectorises. join(team)
// then combines the copies.
//
// A reduction that needs only a rough answer may keep an array of floats called `sums`. Back ends
// add those up in any order, spread over at least 64 accumulators.
#pragma once

#include "numeric/key.h"
#include "numeric/weight.h"

namespace tokendraw {

// The tokens with at least a given logit.
struct CountReduction {
  float from = -kLargest;
  u32 count = 0;

  TD_FN void add(float logit) { count += logit >= from ? 1 : 0; }

  template <class Team>
  TD_FN void join(Team& team) {
    count = static_cast<u32>(team.sum(count));
  }
};

struct MassReduction {
  Weigher weigher;
  Mass mass = 0;

  TD_FN void add(float logit) { mass += weigher.mass(logit); }

  template <class Team>
  TD_FN void join(Team& team) {
    mass = team.sum(mass);
  }
};

struct EntropyReduction {
  Weigher weigher;
  Mass mass = 0;
  Mass surprise = 0;  // the sum of -weight * log2(weight)

  TD_FN void add(float logit) {
    const float weight = weigher.weight(logit);
    mass += to_mass(weight);
    surprise += to_mass(weight * -weigher.exponent(logit));
  }

  template <class Team>
  TD_FN void join(Team& team) {
    mass = team.sum(mass);
    surprise = team.sum(surprise);
  }

  // The mean of -log2(weight).
  [[nodiscard]] TD_FN double mean_surprise() const { return to_real(surprise) / to_real(mass); }
  [[nodiscard]] TD_FN double bits() const { return log2_f64(to_real(mass)) + mean_surprise(); }
};

// An exact sum of weights, or of their surprises, is within this share of its estimate, besides the
// rounding of the surprises to units of mass. docs/exactness.md derives it.
inline constexpr double kEstimateError = 7.5e-6;

// Estimates of EntropyReduction's mass and, with a second sum, of its surprise. It has no `add`:
// only a row with kEstimates can reduce it, and its back end has the arithmetic.
template <int kSums>
struct WeightEstimate {
  Weigher weigher;
  float sums[kSums] = {};

  TD_FN static bool serves(const Weigher& weigher) {
    return weigher.top() < kInfinity && is_moderate(weigher.scale());
  }
};

// The count of the survivors, and estimates of the sums of their distances from a pivot and of the
// squares of those. As for WeightEstimate, the back end has the arithmetic.
struct SpreadEstimate {
  float pivot;
  float sums[3] = {};
};

// For row.count_from().
struct AnyToken {
  TD_FN bool operator()(Token /*id*/) const { return true; }
};

template <class Row>
TD_FN i32 count_of(Row& row) {
  return static_cast<i32>(row.reduce(CountReduction{}).count);
}

// The sum of the weights; the top token's is 1.
template <class Row>
TD_FN double total_weight(Row& row) {
  return to_real(row.reduce(MassReduction{row.weigher()}).mass);
}

// The least finite float that is not below x, or +inf.
TD_FN float round_up(double x) {
  const float nearest = saturate(x);
  return nearest < x ? from_sortable(sortable(nearest) + 1) : nearest;
}

// A threshold that ranks above +inf, and that no logit reaches. It is for keep_from alone: as a
// pass's floor it would open every group.
inline constexpr float kUnreachable = std::numeric_limits<float>::quiet_NaN();

// The least logit whose weight reaches 2^log2_weight.
template <class Row>
TD_FN float logit_reaching(const Row& row, double log2_weight) {
  if (log2_weight * kLn2 > kSlack) return kUnreachable;
  if (row.top() == kInfinity) return kInfinity;
  return round_up(row.top() + (log2_weight * kLn2 - kSlack) * row.temperature().value());
}

// Keeps the tokens whose weight reaches 2^log2_weight, and always the best.
template <class Row>
TD_FN void keep_weights_from(Row& row, double log2_weight, i32 min_keep) {
  row.keep_from(logit_reaching(row, log2_weight), min_keep);
}

// As keep_weights_from with log2_weight(total_weight(row)), which is monotonic. An estimate of the
// total gives the cut an interval, and where no token lies in that, any cut in it keeps the same.
template <class Row, class Log2Weight>
TD_FN void keep_weights_by_total(Row& row, i32 min_keep, Log2Weight log2_weight) {
  if constexpr (Row::kEstimates) {
    // Further down, tokens lie too close together.
    constexpr double kLeast = -18;
    const Weigher weigher = row.weigher();
    if (log2_weight(1) > kLeast && WeightEstimate<1>::serves(weigher)) {
      const double total = row.reduce(WeightEstimate<1>{weigher}).sums[0];
      const double error = total * kEstimateError;
      const float first = logit_reaching(row, log2_weight(total - error));
      const float second = logit_reaching(row, log2_weight(total + error));
      if (is_nan(first) && is_nan(second)) return row.keep_from(kUnreachable, min_keep);
      if (!is_nan(first + second) &&
          !row.has_between(lesser(first, second), greater(first, second)))
        return row.keep_from(first, min_keep);
    }
  }
  keep_weights_from(row, log2_weight(total_weight(row)), min_keep);
}

}  // namespace tokendraw
