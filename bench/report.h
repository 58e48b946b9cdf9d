// Chooses the cases to run, prints their results as Markdown tables, and keeps score of the goals.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "chart.h"
#include "timing/race.h"

namespace tokendraw::bench {

struct ReportOptions {
  std::string filter;
  bool list_only = false;
  double seconds = 0.25;
};

// How much of a table benchmarks.md gets. A summary is one line, with the case nearest to its goal.
enum class Page : std::uint8_t { whole, summary };

class Report {
 public:
  explicit Report(ReportOptions options);

  // Starts a table. It is printed with its first row.
  void table(const std::string& id, const std::string& title, std::vector<std::string> columns,
             Page page = Page::whole);
  // Whether to run the table's case of this name. If so, the next row is its result.
  bool wants(const std::string& name);
  void row(std::vector<std::string> cells);

  // It spends `share` of a case's usual time.
  [[nodiscard]] std::vector<double> race(const std::vector<tools::Contender>& contenders,
                                         std::size_t rows = 1, double share = 1) const;

  // Cells that show a ratio beside its goal, if it has one.
  std::string at_least(double ratio, std::optional<double> goal);
  std::string at_most(double ratio, std::optional<double> goal);

  void add_to_chart(Bar bar) { bars_.push_back(std::move(bar)); }

  void finish();
  // Replaces what lies between the results markers of benchmarks.md, and draws benchmarks.svg.
  void write(const std::string& folder) const;

 private:
  struct Summary {
    std::string table;
    int goals = 0;
    int misses = 0;
    double least_margin = 0;
    std::string nearest;
  };

  // A margin of 1 or more meets the goal.
  std::string judged(double ratio, const char* relation, double goal, double margin);
  [[nodiscard]] std::string summaries() const;
  void print(const std::string& text);
  void print_cells(const std::vector<std::string>& cells, char fill = ' ');

  ReportOptions options_;
  std::string id_;
  std::string title_;  // empty once printed
  std::vector<std::string> columns_;
  Page page_ = Page::whole;
  std::string case_;
  std::vector<Summary> summaries_;
  std::string markdown_;
  std::vector<Bar> bars_;
  int goals_ = 0;
  int misses_ = 0;
};

// Three significant digits, or the whole number.
std::string number(double value);

}  // namespace tokendraw::bench
