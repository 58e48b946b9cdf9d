// The sums that a screen's error terms are made of, in double precision.
#pragma once

#include <cmath>
#include <numeric>
#include <span>

namespace tokendraw::cpu {

inline double dot(std::span<const float> a, std::span<const float> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                               [](double p, double q) { return p * q; });
}

inline double norm_of(std::span<const float> vector) { return std::sqrt(dot(vector, vector)); }

}  // namespace tokendraw::cpu
