#include "support/fit.h"

#include <cmath>
#include <numeric>

namespace tokendraw::test {
namespace {

// Pearson's statistic times `factor`, made normal as by Wilson and Hilferty.
double score(const std::vector<int>& counts, const std::vector<double>& weights, double factor) {
  const double scale = std::accumulate(counts.begin(), counts.end(), 0.0) /
                       std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<std::pair<double, double>> cells(1);
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (weights[i] == 0 && counts[i] > 0) return INFINITY;
    if (cells.back().second >= 20) cells.emplace_back();
    cells.back().first += counts[i];
    cells.back().second += scale * weights[i];
  }
  const auto last = cells.back();
  if (last.second < 20) {
    cells.pop_back();
    cells.back() = {cells.back().first + last.first, cells.back().second + last.second};
  }
  double statistic = 0;
  for (const auto& [seen, expected] : cells) statistic += std::pow(seen - expected, 2) / expected;
  const auto freedom = static_cast<double>(cells.size() - 1);
  return (std::cbrt(factor * statistic / freedom) - 1 + 2 / (9 * freedom)) /
         std::sqrt(2 / (9 * freedom));
}

}  // namespace

double misfit(const std::vector<int>& counts, const std::vector<double>& weights) {
  return score(counts, weights, 1);
}

// Each sample is as far from the mean of the two as the other.
double disagreement(const std::vector<int>& first, const std::vector<int>& second) {
  std::vector<double> sums(first.size());
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i] = first[i] + second[i];
  return score(first, sums, 2);
}

}  // namespace tokendraw::test
