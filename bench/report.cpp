#include "report.h"

#include <regex.h>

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
  if (!options_.list_only) print("Vector target: " + std::string(simd_targets().front()) + ".\n");
}

void Report::table(const std::string& id, const std::string& title,
                   std::vector<std::string> columns, Page page) {
  page_ = page;
  if (page == Page::summary) summaries_.push_back({title + " (`" + id + "`)"});
  id_ = id;
  title_ = title;
  columns_ = std::move(columns);
  columns_.insert(columns_.begin(), "Case");
}

bool Report::wants(const std::string& name) {
  if (!matches(options_.filter, id_ + "/" + name)) return false;
  if (options_.list_only) std::cout << id_ << '/' << name << '\n';
  case_ = name;
  return !options_.list_only;
}

void Report::row(std::vector<std::string> cells) {
  if (!title_.empty()) {
    print("\n### " + title_ + " (`" + id_ + "`)\n\n");
    print_cells(columns_);
    print_cells(std::vector<std::string>(columns_.size()), '-');
    title_.clear();
  }
  cells.insert(cells.begin(), case_);
  cells.resize(columns_.size());
  print_cells(cells);
}

std::vector<double> Report::race(const std::vector<tools::Contender>& contenders, std::size_t rows,
                                 double share) const {
  return tools::race(contenders, {.rows = rows, .seconds = options_.seconds * share});
}

std::string Report::at_least(double ratio, std::optional<double> goal) {
  return goal ? judged(ratio, ">=", *goal, ratio / *goal) : number(ratio);
}

std::string Report::at_most(double ratio, std::optional<double> goal) {
  return goal ? judged(ratio, "<=", *goal, ratio > 0 ? *goal / ratio : HUGE_VAL) : number(ratio);
}

std::string Report::judged(double ratio, const char* relation, double goal, double margin) {
  const int missed = margin >= 1 ? 0 : 1;
  std::string cell = number(ratio) + format(" (%s%g)%s", relation, goal, missed ? " MISS" : "");
  ++goals_;
  misses_ += missed;
  if (page_ == Page::summary) {
    Summary& summary = summaries_.back();
    summary.misses += missed;
    if (summary.goals++ == 0 || margin < summary.least_margin) {
      summary.least_margin = margin;
      summary.nearest = case_ + " | " + cell;
    }
  }
  return cell;
}

std::string Report::summaries() const {
  std::string lines;
  for (const Summary& summary : summaries_) {
    if (summary.goals == 0) continue;
    lines += "| " + summary.table +
             format(" | %d of %d | ", summary.goals - summary.misses, summary.goals) +
             summary.nearest + " |\n";
  }
  if (lines.empty()) return lines;
  return "\n### Other tables, in short\n\n| Table | Goals met | Worst case | Its ratio |\n"
         "|---|---|---|---|\n" +
         lines;
}

void Report::finish() {
  if (case_.empty()) throw Error("no case matches " + options_.filter + "; --list names them");
  page_ = Page::whole;
  markdown_ += summaries();
  if (goals_ > 0) print(format("\n%d of %d goals met.\n", goals_ - misses_, goals_));
}

void Report::write(const std::string& folder) const {
  const std::string path = folder + "/benchmarks.md";
  const std::string opening = "<!-- results -->\n";
  std::string page = tools::File(path).read_all(1);
  const std::size_t start = page.find(opening);
  const std::size_t end = page.find("<!-- end of results -->", start);
  if (end == std::string::npos) throw Error(path + " lacks its results markers");
  page.replace(start, end - start, opening + markdown_);
  tools::File(path, "wb").write(page);
  tools::File(folder + "/benchmarks.svg", "wb").write(chart_svg(bars_));
}

void Report::print(const std::string& text) {
  std::cout << text << std::flush;
  if (page_ == Page::whole) markdown_ += text;
}

void Report::print_cells(const std::vector<std::string>& cells, char fill) {
  std::string line;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const std::size_t least = i == 0 ? 28 : columns_[i].starts_with("Times") ? 17 : 0;
    std::string cell = cells[i];
    cell.resize(std::max({cell.size(), columns_[i].size(), least}), fill);
    line += "| " + cell + " ";
  }
  print(line + "|\n");
}

std::string number(double value) {
  const double size = std::abs(value);
  return format("%.*f", size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2, value);
}

}  // namespace tokendraw::bench
