// Chooses the cases to run, prints their results as Markdown tables, and keeps score of the goals.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "chart.h"
#include "page.h"
#include "timing/race.h"

namespace tokendraw::bench {

struct ReportOptions {
  std::string filter;
  std::string docs;  // a folder whose benchmarks.md gets the results
  bool list_only = false;
  double seconds = 0.25;
};

// The table whose cases benchmarks.svg shows.
inline constexpr const char* kChartedTable = "masked";

class Report {
 public:
  explicit Report(ReportOptions options);

  // Starts a table. It is printed with its first row. benchmarks.md gets it too, if that page has
  // markers with its id.
  void table(const std::string& id, const std::string& title, Cells columns);
  // Whether to run the table's case of this name. If so, the next row is its result.
  bool wants(const std::string& name);
  void row(Cells cells);

  // It spends `share` of a case's usual time.
  [[nodiscard]] std::vector<double> race(const std::vector<tools::Contender>& contenders,
                                         std::size_t rows = 1, double share = 1) const;

  [[nodiscard]] double seconds_for_a_case() const { return options_.seconds; }

  // Cells that show a ratio beside its goal, if it has one.
  std::string at_least(double ratio, std::optional<double> goal);
  std::string at_most(double ratio, std::optional<double> goal);
  // As at_least, for a rival's time over ours. Below 1, it counts in the table `losses`.
  std::string times_faster(double ratio, std::optional<double> goal);

  void add_to_chart(Bar bar) { bars_.push_back(std::move(bar)); }

  // With `docs`, it also updates the page's tables of which every case has run, and the chart.
  void finish();

 private:
  struct Table {
    std::string id;
    std::string title;
    std::vector<Cells> rows;  // the first holds the headings
    bool is_whole = true;
    int n_raced = 0;  // the times that were set beside a rival's
    int n_lost = 0;
    double least_ratio = 1;
    std::string worst_case{};
  };

  std::string judged(double ratio, const char* relation, double goal, bool is_met);
  [[nodiscard]] std::vector<Cells> losses() const;
  void write();
  void print(const Cells& cells, char fill = ' ') const;

  ReportOptions options_;
  std::optional<Page> page_;
  std::vector<Table> tables_;
  std::string case_;
  std::vector<Bar> bars_;
  int goals_ = 0;
  int misses_ = 0;
};

// Three significant digits, or the whole number.
std::string number(double value);

}  // namespace tokendraw::bench
