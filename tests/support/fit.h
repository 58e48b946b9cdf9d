// Goodness of fit, as standard normal scores. Too good a fit scores below zero.
#pragma once

#include <vector>

namespace tokendraw::test {

// How many standard deviations a seeded test allows.
inline constexpr double kBound = 4.5;

// Of counts to a distribution. Neighbouring cells are pooled until each expects 20 draws.
double misfit(const std::vector<int>& counts, const std::vector<double>& weights);

// Of two samples of one size to each other, pooled likewise.
double disagreement(const std::vector<int>& first, const std::vector<int>& second);

}  // namespace tokendraw::test
