// Chains that need no history, on usual rows and on hostile ones.
#include <algorithm>

#include "checks.h"
#include "suites.h"
#include "timing/one_read.h"

namespace tokendraw::bench {
namespace {

using Goal = std::optional<double>;

// Goals are times faster than llama.cpp, at kWide tokens.
struct Chain {
  std::string name;
  std::string fields;
  double goal;
  Goal goal_if_flat;
  Goal most_reads;
  bool core = true;  // it also has goals at 32k, with AVX2 and in bf16
};

std::vector<Chain> chains() {
  return {
      {"greedy", R"("temperature": 0)", 15, {}, 1.3},
      {"default", kDefaultChain, 12, {}, 1.6},
      {"temperature", R"("temperature": 0.8)", 80},
      {"min_p", R"("min_p": 0.05)", 20},
      {"min_keep", R"("min_p": 0.5, "min_keep": 8)", 300},
      {"top_p", R"("top_p": 0.95)", 30, 80},
      {.name = "typical_p", .fields = R"("typical_p": 0.9)", .goal = 60, .core = false},
      {.name = "top_n_sigma", .fields = R"("top_n_sigma": 1)", .goal = 150, .core = false},
      {.name = "mirostat_2", .fields = R"("mirostat": 2)", .goal = 100, .core = false},
  };
}

double goal_of(const Chain& chain, const std::string& shape) {
  return shape == "flat" ? chain.goal_if_flat.value_or(chain.goal) : chain.goal;
}

void run_case(Report& report, const Chain& chain, const Rows& rows, Goal goal, Goal most_reads) {
  const Workload workload(chain.fields, static_cast<std::int32_t>(rows.width()));
  Tokendraw ours(workload, rows);
  LlamaCpp theirs(workload, rows);
  check_against(ours, theirs);
  const auto us = report.race(
      {ours.contender(), theirs.contender(), tools::one_read(rows, rows.width())}, rows.count());
  report.row({number(us[0]), number(us[1]), number(us[2]), report.times_faster(us[1] / us[0], goal),
              report.at_most(us[0] / us[2], most_reads)});
}

void start_table(Report& report, const std::string& id, const std::string& title) {
  report.table(id, title, {"tokendraw", "llama.cpp", "One read", "Times faster", "Times one read"});
}

void run_avx2(Report& report, const Chain& chain, const std::string& shape) {
  const Rows rows = make_rows(shape, kWide);
  const Workload workload(chain.fields, kWide);
  Tokendraw best(workload, rows);
  Tokendraw ours(workload, rows, "avx2");
  LlamaCpp theirs(workload, rows);
  check_same_tokens(ours, best);
  const auto us = report.race({ours.contender(), theirs.contender()}, rows.count());
  report.row({number(us[0]), number(us[1]),
              report.times_faster(us[1] / us[0], goal_of(chain, shape) / 2)});
}

void run_bf16(Report& report, const Chain& chain, const std::string& shape) {
  const Rows rows = make_rows(shape, kWide);
  const Rows narrow = rows.narrowed(DType::bf16);
  const Rows widened = narrow.to_f32();
  const Workload workload(chain.fields, kWide);
  Tokendraw bf16(workload, narrow);
  Tokendraw same_values(workload, widened);
  Tokendraw f32(workload, rows);
  check_same_tokens(bf16, same_values);
  const auto us = report.race({bf16.contender(), f32.contender()}, rows.count());
  report.row({number(us[0]), number(us[1]), report.at_most(us[0] / us[1], 1)});
}

template <class Run>
void for_core_cases(Report& report, Run run) {
  for (const Chain& chain : chains()) {
    for (const std::string shape : {"real", "peaked", "flat"}) {
      if (chain.core && report.wants(chain.name + "/" + shape)) run(report, chain, shape);
    }
  }
}

}  // namespace

void run_chains(Report& report) {
  for (const auto& [size, width] : {std::pair{"262k", kWide}, {"152k", 151936}, {"32k", 32000}}) {
    const bool wide = width == kWide;
    start_table(report, std::string("chains/") + size,
                std::string("Chains without a history, at ") + size);
    for (const Chain& chain : chains()) {
      for (const std::string shape : {"real", "peaked", "flat"}) {
        if (!(wide || chain.core) || !report.wants(chain.name + "/" + shape)) continue;
        const double goal = goal_of(chain, shape) / (wide ? 1 : 2);
        run_case(report, chain, make_rows(shape, width), goal, wide ? chain.most_reads : Goal());
      }
    }
  }
  if (std::ranges::count(simd_targets(), "avx2") != 0) {
    report.table("avx2", "AVX2 forced, at 262k", {"tokendraw", "llama.cpp", "Times faster"});
    for_core_cases(report, run_avx2);
  }
  report.table("bf16", "bf16 rows, at 262k", {"In bf16", "In f32", "Times f32"});
  for_core_cases(report, run_bf16);
}

void run_hostile_rows(Report& report) {
  start_table(report, "hostile", "Hostile rows, at 262k");
  for (const Chain& chain : chains()) {
    for (const std::string shape : {"constant", "ascending", "ties", "masked"}) {
      // One -infinity makes the entropy of llama.cpp's typical-p NaN, so it has no answer there.
      if (chain.name == "typical_p" && shape == "masked") continue;
      if (report.wants(chain.name + "/" + shape))
        run_case(report, chain, make_rows(shape, kWide), 1, {});
    }
  }
}

}  // namespace tokendraw::bench
