// Times rivals in turns, so that a noisy machine slows all of them alike.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

namespace tokendraw::tools {

struct Contender {
  std::function<void(std::size_t row)> step;
  std::function<void()> before_step = [] {};  // not timed
};

struct RaceOptions {
  std::size_t rows = 1;
  double seconds = 1;  // it goes on past this until every row has had three turns
};

// The most steps that one contender takes in a race of up to 128 rows.
inline constexpr int kMostSteps = 1 << 13;

// Microseconds per step for each contender. A turn is up to 16 steps on one row, and its time is
// their mean; a row's time is the median of its turns; the result is the mean over the rows.
std::vector<double> race(const std::vector<Contender>& contenders, const RaceOptions& options);

}  // namespace tokendraw::tools
