// DRY's own share of a step, beside llama.cpp's and beside the definition written out naively.
#include <algorithm>
#include <cmath>
#include <map>

#include "checks.h"
#include "io/text.h"
#include "suites.h"

namespace tokendraw::bench {
namespace {

constexpr std::int32_t kLongestNaive = 1 << 14;

// Matches backwards from every earlier position, which is quadratic on periodic text.
std::map<Token, double> naive_penalties(std::span<const Token> window, const Settings& settings) {
  const auto last = static_cast<std::int32_t>(window.size()) - 1;
  const auto cap = static_cast<std::int32_t>(88.7228391 / std::log(settings.dry_base));
  std::map<Token, double> penalties;
  for (std::int32_t end = 0; end < last; ++end) {
    std::int32_t length = 0;
    while (length <= end && window[end - length] == window[last - length]) ++length;
    if (length < settings.dry_allowed_length) continue;
    const std::int32_t exponent = std::min(length - settings.dry_allowed_length, cap);
    double& penalty = penalties[window[end + 1]];
    penalty =
        std::max(penalty, settings.dry_multiplier * std::pow(double{settings.dry_base}, exponent));
  }
  return penalties;
}

void check_against_naive(Tokendraw& ours) {
  std::vector<float> processed(kWide);
  ours.draw(0, {.last_stage = 1, .processed = processed});
  const auto penalties = naive_penalties(ours.workload.prompt(), ours.workload.request.settings());
  for (Token id = 0; id < kWide; ++id) {
    const double penalty = penalties.contains(id) ? penalties.at(id) : 0;
    if (std::abs(ours.rows.data<float>()[id] - penalty - processed[id]) > 1e-4 * (1 + penalty)) {
      throw Error(tools::format("token %d lacks the naive reference's penalty of %g", id, penalty));
    }
  }
}

tools::Contender naive_contender(const Workload& workload, std::size_t& penalised) {
  return {[&, start = std::size_t{0}](std::size_t) mutable {
    const auto window = std::span(workload.tokens).subspan(start++, workload.length);
    penalised += naive_penalties(window, workload.request.settings()).size();
  }};
}

void run_case(Report& report, const std::string& kind, std::int32_t window) {
  const std::string dry = tools::format(
      R"(, "dry_multiplier": 0.8, "dry_sequence_breakers": [], "dry_penalty_last_n": %d)", window);
  const Workload with(kDefaultChain + dry, kind, window);
  const Workload without(kDefaultChain, kind, window);
  const Rows rows = make_rows("peaked", kWide, with.prompt().last(1024));
  Tokendraw ours(with, rows);
  Tokendraw ours_plain(without, rows);
  LlamaCpp theirs(with, rows);
  LlamaCpp theirs_plain(without, rows);
  check_against(ours, theirs);

  std::vector contenders{ours.contender(), ours_plain.contender(), theirs.contender(),
                         theirs_plain.contender()};
  std::size_t penalised = 0;  // keeps the naive work from being optimised away
  if (window <= kLongestNaive) {
    check_against_naive(ours);
    contenders.push_back(naive_contender(with, penalised));
  }
  const auto us = report.race(contenders, rows.count());
  report.row({number(us[0] - us[1]), number(us[2] - us[3]), us.size() > 4 ? number(us[4]) : ""});
}

}  // namespace

void run_dry(Report& report) {
  report.table("dry", "What DRY adds to a step, by window, at 262k",
               {"tokendraw", "llama.cpp", "Naive reference"});
  for (const std::string kind : {"text", "period3"}) {
    for (const std::int32_t thousands : {1, 4, 16, 128}) {
      if (report.wants(kind + tools::format("/%dk", thousands)))
        run_case(report, kind, thousands << 10);
    }
  }
}

}  // namespace tokendraw::bench
