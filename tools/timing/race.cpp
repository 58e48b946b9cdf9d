#include "timing/race.h"

#include <algorithm>
#include <chrono>
#include <ctime>

namespace tokendraw::tools {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kStepsInTurn = 16;
constexpr double kTurnMicroseconds = 1000;
constexpr std::size_t kFewestRounds = 3;

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

// Too slow to read to time a short step, but it leaves out other programs' turns on the core,
// which would fall mostly on the slower contender.
double processor_microseconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) * 1e6 + static_cast<double>(time.tv_nsec) / 1e3;
}

// The first step brings back what a rival pushed out of the caches, so it counts only when it is
// too long for that to matter.
double take_turn(const Contender& contender, std::size_t row) {
  const auto timed_step = [&] {
    contender.before_step();
    const double processor_start = processor_microseconds();
    const auto start = Clock::now();
    contender.step(row);
    const double elapsed = microseconds_since(start);
    return std::min(elapsed, processor_microseconds() - processor_start);
  };
  const double first = timed_step();
  if (first > 4 * kTurnMicroseconds) return first;
  double total = 0;
  int steps = 0;
  for (; steps < kStepsInTurn - 1 && total < kTurnMicroseconds; ++steps) total += timed_step();
  return total / steps;
}

double median(std::vector<double>& values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

}  // namespace

std::vector<double> race(const std::vector<Contender>& contenders, const RaceOptions& options) {
  std::vector turns(contenders.size(), std::vector<std::vector<double>>(options.rows));
  const std::size_t most_rounds = kMostSteps / kStepsInTurn / options.rows;
  const auto start = Clock::now();
  const auto time_left = [&] { return microseconds_since(start) < options.seconds * 1e6; };
  for (std::size_t round = 0; round < kFewestRounds || (round < most_rounds && time_left());
       ++round) {
    for (std::size_t row = 0; row < options.rows; ++row) {
      for (std::size_t i = 0; i < contenders.size(); ++i) {
        turns[i][row].push_back(take_turn(contenders[i], row));
      }
    }
  }
  std::vector<double> times(contenders.size());
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    for (auto& of_row : turns[i]) times[i] += median(of_row) / static_cast<double>(options.rows);
  }
  return times;
}

}  // namespace tokendraw::tools
