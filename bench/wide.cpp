#include "wide.h"

#include <algorithm>
#include <cmath>

#include "checks.h"
#include "suites.h"
#include "timing/one_read.h"

namespace tokendraw::bench {
namespace {

// "About ten" has room for tables whose sizes are powers of two.
constexpr double kMostGrowth = 13;
// The suite has many cases, and its goals need no fine figures.
constexpr double kShareOfTime = 0.2;

}  // namespace

WideTable::WideTable(Report& report, const std::string& id, const std::string& title)
    : report_(&report) {
  report.table("wide/" + id, title,
               {"tokendraw", "llama.cpp", "One read", "Times faster", "Times the case before"});
}

bool WideTable::wants(const std::string& series, std::optional<std::int64_t> size) {
  const bool wanted = report_->wants(size ? series + "/" + std::to_string(*size) : series);
  if (!wanted || series != series_) before_.reset();
  series_ = series;
  return wanted;
}

void WideTable::row(const Times& times) {
  std::string growth;
  if (before_) {
    // Where the input outgrows a cache, one read grows more than tenfold too.
    const double reads = times.read ? *times.read / *before_->read : 0;
    growth = report_->at_most(times.ours / before_->ours,
                              std::round(kMostGrowth * std::max(reads / 10, 1.0)));
  }
  before_ = times;
  report_->row({number(times.ours), times.theirs ? number(*times.theirs) : "",
                times.read ? number(*times.read) : "",
                times.theirs ? report_->times_faster(*times.theirs / times.ours, 1) : "", growth});
}

void WideTable::step(Tokendraw& ours, const Rows& as_f32) {
  std::vector contenders{ours.contender(), tools::one_read(ours.rows, ours.rows.width())};
  std::optional<LlamaCpp> theirs;
  if (LlamaCpp::has(ours.workload)) {
    check_against(ours, theirs.emplace(ours.workload, as_f32));
    contenders.push_back(theirs->contender());
  } else {
    Tokendraw portable(ours.workload, ours.rows, "portable");
    check_same_tokens(ours, portable);
  }
  const auto us = race(contenders, ours.rows.count());
  row({us[0], theirs ? std::optional(us[2]) : std::nullopt, us[1]});
}

void WideTable::step(const Workload& workload, const Rows& rows) {
  Tokendraw ours(workload, rows);
  step(ours, rows);
}

std::vector<double> WideTable::race(const std::vector<tools::Contender>& contenders,
                                    std::size_t rows) const {
  return report_->race(contenders, rows, kShareOfTime);
}

void run_wide(Report& report) {
  run_wide_steps(report);
  run_wide_serving(report);
}

}  // namespace tokendraw::bench
