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

}  // namespace tokendraw
