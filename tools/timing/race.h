// Times rivals in turns, so that a noisy machine slows all of them alike. Every step is timed as it
// runs after a model's pass: its code and data have left the caches, and its row is newly written.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "io/rows.h"

namespace tokendraw::tools {

struct Contender {
  std::function<void(std::size_t row)> step;
  std::function<void()> before_step = [] {};  // not timed
  const Rows* rows = nullptr;  // the step's row of these is written afresh, with the same values
};

struct RaceOptions {
  std::size_t rows = 1;
  double seconds = 1;  // it goes on past this until each row has had 3 steps, and all together 9
};

// The most steps that one contender takes in a race of up to 128 rows.
inline constexpr int kMostSteps = 1 << 13;

// Reads 96 MB of other data, which pushes all else out of the caches, as a model's weights do.
void evict_caches();

// Microseconds per step for each contender. A row's time is the median of its steps, and the result
// is the mean over the rows.
std::vector<double> race(const std::vector<Contender>& contenders, const RaceOptions& options);

}  // namespace tokendraw::tools
