// What the wide suite's files share. It times inputs that nothing was tuned to, against two goals:
// no slower than llama.cpp, and ten times the input at about ten times the cost.
#pragma once

#include <optional>
#include <string>

#include "report.h"
#include "steppers.h"

namespace tokendraw::bench {

// A table of the suite. Cases that follow each other in one series grow at most tenfold.
class WideTable {
 public:
  WideTable(Report& report, const std::string& id, const std::string& title);

  // The case is named series/size, or by its series alone.
  bool wants(const std::string& series, std::optional<std::int64_t> size = {});

  struct Times {
    double ours;
    std::optional<double> theirs;
    std::optional<double> read;
  };
  void row(const Times& times);

  // Checks and times a whole step. llama.cpp, where it has the stages, gets `as_f32`.
  void step(Tokendraw& ours, const Rows& as_f32);
  void step(const Workload& workload, const Rows& rows);

  [[nodiscard]] std::vector<double> race(const std::vector<tools::Contender>& contenders,
                                         std::size_t rows = 1) const;

 private:
  Report* report_;
  std::string series_;
  std::optional<Times> before_;
};

void run_wide_steps(Report& report);
void run_wide_serving(Report& report);

}  // namespace tokendraw::bench
