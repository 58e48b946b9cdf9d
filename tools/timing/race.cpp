#include "timing/race.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <span>

namespace tokendraw::tools {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kFewestRounds = 3;
constexpr std::size_t kFewestSteps = 9;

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

double time_step(const Contender& contender, std::size_t row) {
  contender.before_step();
  std::span<std::uint8_t> logits;
  if (const Rows* rows = contender.rows)
    logits = {rows->data<std::uint8_t>(row), rows->width() * size_of(rows->type())};
  static std::vector<std::uint8_t> values;
  values.assign(logits.begin(), logits.end());
  evict_caches();
  std::ranges::copy(values, logits.begin());

  const double processor_start = processor_microseconds();
  static_cast<void>(Clock::now());  // the clock's own code is no part of the step
  const auto start = Clock::now();
  contender.step(row);
  const double elapsed = microseconds_since(start);
  return std::min(elapsed, processor_microseconds() - processor_start);
}

double median(std::vector<double>& values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

}  // namespace

void evict_caches() {
  constexpr std::size_t kLine = 64;
  static const std::vector<std::uint8_t> other(std::size_t{96} << 20, 1);
  const volatile std::uint8_t* bytes = other.data();
  for (std::size_t at = 0, size = other.size(); at < size; at += kLine)
    static_cast<void>(bytes[at]);
}

std::vector<double> race(const std::vector<Contender>& contenders, const RaceOptions& options) {
  std::vector steps(contenders.size(), std::vector<std::vector<double>>(options.rows));
  const std::size_t most_rounds = kMostSteps / 2 / options.rows;
  const std::size_t fewest_rounds = std::max(kFewestRounds, (kFewestSteps - 1) / options.rows + 1);
  const auto start = Clock::now();
  const auto time_left = [&] { return microseconds_since(start) < options.seconds * 1e6; };
  for (std::size_t round = 0; round < fewest_rounds || (round < most_rounds && time_left());
       ++round) {
    for (std::size_t row = 0; row < options.rows; ++row) {
      // Whoever meets a row first is a few microseconds slower, so they take turns at that too.
      for (std::size_t turn = 0; turn < contenders.size(); ++turn) {
        const std::size_t i = (round + row + turn) % contenders.size();
        steps[i][row].push_back(time_step(contenders[i], row));
      }
    }
  }
  std::vector<double> times(contenders.size());
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    for (auto& of_row : steps[i]) times[i] += median(of_row) / static_cast<double>(options.rows);
  }
  return times;
}

}  // namespace tokendraw::tools
