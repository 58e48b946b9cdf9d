#include "report.h"

#include <regex.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "io/file.h"
#include "io/text.h"
#include "tokendraw/sampler.h"

namespace tokendraw::bench {
namespace {

using tools::format;

bool matches(const std::string& pattern, const std::string& name) {
  if (pattern.empty()) return true;
  regex_t regex;
  if (regcomp(&regex, pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
    throw Error("not a regular expression: " + pattern);
  }
  const bool found = regexec(&regex, name.c_str(), 0, nullptr, 0) == 0;
  regfree(&regex);
  return found;
}

}  // namespace

Report::Report(ReportOptions options) : options_(std::move(options)) {
  if (!options_.docs.empty()) page_.emplace(options_.docs + "/benchmarks.md");
  if (!options_.list_only) std::cout << "Vector target: " << simd_targets().front() << ".\n";
}

void Report::table(const std::string& id, const std::string& title, Cells columns) {
  columns.insert(columns.begin(), "Case");
  tables_.push_back({id, title, {std::move(columns)}});
}

bool Report::wants(const std::string& name) {
  const std::string path = tables_.back().id + "/" + name;
  const bool is_for_page = !page_ || page_->mentions(tables_.back().id);
  if (!is_for_page || !matches(options_.filter, path)) {
    tables_.back().is_whole = false;
    return false;
  }
  if (options_.list_only) std::cout << path << '\n';
  case_ = name;
  return !options_.list_only;
}

void Report::row(Cells cells) {
  Table& table = tables_.back();
  const std::size_t n_columns = table.rows[0].size();
  if (table.rows.size() == 1) {
    std::cout << "\n### " << table.title << " (`" << table.id << "`)\n\n";
    print(table.rows[0]);
    print(Cells(n_columns), '-');
  }
  cells.insert(cells.begin(), case_);
  cells.resize(n_columns);
  print(cells);
  table.rows.push_back(std::move(cells));
}

std::vector<double> Report::race(const std::vector<tools::Contender>& contenders, std::size_t rows,
                                 double share) const {
  return tools::race(contenders, {.rows = rows, .seconds = options_.seconds * share});
}

std::string Report::at_least(double ratio, std::optional<double> goal) {
  return goal ? judged(ratio, ">=", *goal, ratio >= *goal) : number(ratio);
}

std::string Report::at_most(double ratio, std::optional<double> goal) {
  return goal ? judged(ratio, "<=", *goal, ratio <= *goal) : number(ratio);
}

std::string Report::times_faster(double ratio, std::optional<double> goal) {
  Table& table = tables_.back();
  ++table.n_raced;
  table.n_lost += ratio < 1 ? 1 : 0;
  if (ratio < table.least_ratio) {
    table.least_ratio = ratio;
    table.worst_case = case_;
  }
  return at_least(ratio, goal);
}

std::string Report::judged(double ratio, const char* relation, double goal, bool is_met) {
  ++goals_;
  misses_ += is_met ? 0 : 1;
  return number(ratio) + format(" (%s%g)%s", relation, goal, is_met ? "" : " MISS");
}

void Report::finish() {
  if (case_.empty()) throw Error("no case matches " + options_.filter + "; --list names them");
  if (goals_ > 0) std::cout << format("\n%d of %d goals met.\n", goals_ - misses_, goals_);
  write();
}

std::vector<Cells> Report::losses() const {
  std::vector<Cells> rows{{"Table", "Cases lost", "Worst case", "Times as long"}};
  for (const Table& table : tables_) {
    if (table.n_lost == 0) continue;
    rows.push_back({table.title + " (`" + table.id + "`)",
                    format("%d of %d", table.n_lost, table.n_raced), table.worst_case,
                    number(1 / table.least_ratio)});
  }
  return rows;
}

void Report::write() {
  if (!page_) return;
  for (const Table& table : tables_) {
    if (!table.is_whole) continue;
    page_->replace(table.id, table.rows);
    if (table.id == kChartedTable)
      tools::File(options_.docs + "/benchmarks.svg", "wb").write(chart_svg(bars_));
  }
  if (options_.filter.empty()) page_->replace("losses", losses());
  page_->save();
}

void Report::print(const Cells& cells, char fill) const {
  const Cells& columns = tables_.back().rows[0];
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const std::size_t least = i == 0 ? 28 : columns[i].starts_with("Times") ? 17 : 0;
    std::string cell = cells[i];
    cell.resize(std::max({cell.size(), columns[i].size(), least}), fill);
    std::cout << "| " << cell << ' ';
  }
  std::cout << "|\n" << std::flush;
}

std::string number(double value) {
  const double size = std::abs(value);
  return format("%.*f", size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2, value);
}

}  // namespace tokendraw::bench
