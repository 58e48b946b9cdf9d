// A whole step that also reports the 20 likeliest tokens.
#include <algorithm>
#include <array>
#include <cmath>

#include "steppers.h"
#include "suites.h"
#include "timing/one_read.h"

namespace tokendraw::bench {
namespace {

constexpr double kMostReads = 3;

void check_top(std::span<const Candidate> top, const float* logits, double temperature) {
  std::vector<float> best(top.size());
  std::partial_sort_copy(logits, logits + kWide, best.begin(), best.end(), std::greater());
  const auto scaled = [&](float logit) { return (double{logit} - best[0]) / temperature; };
  double total = 0;
  for (Token id = 0; id < kWide; ++id) total += std::exp(scaled(logits[id]));
  for (std::size_t rank = 0; rank < top.size(); ++rank) {
    const double error = top[rank].logprob - (scaled(best[rank]) - std::log(total));
    if (logits[top[rank].id] != best[rank] || !(std::abs(error) < 1e-4)) {
      throw Error("a wrong log-probability at rank " + std::to_string(rank));
    }
  }
}

void run_case(Report& report, const std::string& fields, LogProbs kind, const std::string& shape) {
  const Rows rows = make_rows(shape, kWide);
  const Workload workload(fields, kWide);
  Tokendraw ours(workload, rows);
  Tokendraw plain(workload, rows);
  std::array<Candidate, 20> top{};
  const DrawOptions options{.logprobs = kind, .top = top};
  for (std::size_t row = 0; row < rows.count(); ++row) {
    ours.draw(row, options);
    check_top(top, rows.data<float>(row),
              kind == LogProbs::raw ? 1 : workload.request.settings().temperature);
  }
  const auto us = report.race(
      {ours.contender(options), plain.contender(), tools::one_read(rows, kWide)}, rows.count());
  report.row({number(us[0]), number(us[1]), number(us[2]),
              report.at_most((us[0] - us[1]) / us[2], kMostReads)});
}

}  // namespace

void run_logprobs(Report& report) {
  report.table("logprobs", "Top-20 log-probabilities, at 262k",
               {"Step with them", "Step without", "One read", "Times one read, added"});
  for (const std::string shape : {"real", "peaked", "flat"}) {
    if (report.wants("raw/default/" + shape)) run_case(report, kDefaultChain, LogProbs::raw, shape);
    if (report.wants("final/temperature/" + shape)) {
      run_case(report, R"("temperature": 0.8)", LogProbs::final, shape);
    }
  }
}

}  // namespace tokendraw::bench
