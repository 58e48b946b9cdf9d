// The main chains on rows and text as two models gave them, after 32,768 tokens of that text.
#include "checks.h"
#include "suites.h"
#include "timing/one_read.h"

namespace tokendraw::bench {
namespace {

constexpr std::int32_t kHistory = 1 << 15;
constexpr double kTimesFaster = 10;

struct RecordedChain {
  std::string name;
  std::string fields;
  std::optional<double> most_reads;  // of the masked model's rows
};

std::vector<RecordedChain> recorded_chains() {
  return {{"greedy", R"("temperature": 0)"},
          {"default", kDefaultChain, 1.5},
          {"default+penalty", kDefaultChain + R"(, "repeat_penalty": 1.1, "repeat_last_n": -1)", 2},
          {"default+dry", kDefaultChain + R"(, "dry_multiplier": 0.8)", 2},
          {"temperature", R"("temperature": 0.8)"},
          {"top_p", R"("top_p": 0.95)", 2},
          {"min_p+xtc", R"("min_p": 0.05, "xtc_probability": 0.5)", 2},
          {"top_n_sigma", R"("top_n_sigma": 1)", 3},
          {"mirostat_2", R"("mirostat": 2)", 3},
          {"typical_p", R"("typical_p": 0.9)", 5},
          {"tail_free", R"("tfs_z": 0.95)", 10}};
}

void run_case(Report& report, const RecordedChain& chain, const Recording& recording,
              bool has_goals) {
  const Rows& rows = recording.rows;
  const Workload workload(chain.fields, recording, kHistory);
  Tokendraw ours(workload, rows);
  std::vector contenders{ours.contender(), tools::one_read(rows, rows.width())};
  std::optional<LlamaCpp> theirs;
  if (LlamaCpp::has(workload)) contenders.push_back(theirs.emplace(workload, rows).contender());
  // Each side throws its own coin for XTC, so their distributions cannot be compared.
  if (theirs && workload.request.settings().xtc_probability == 0) {
    check_against(ours, *theirs);
  } else {
    Tokendraw portable(workload, rows, "portable");
    check_same_tokens(ours, portable);
  }
  const auto us = report.race(contenders, rows.count(), has_goals ? 8 : 4);
  const auto goal = [=](std::optional<double> value) { return has_goals ? value : std::nullopt; };
  report.row({number(us[0]), theirs ? number(us[2]) : "", number(us[1]),
              theirs ? report.times_faster(us[2] / us[0], goal(kTimesFaster)) : "",
              report.at_most(us[0] / us[1], goal(chain.most_reads))});
  if (has_goals && theirs) report.add_to_chart({chain.name, us[0], us[2]});
}

}  // namespace

void run_recorded(Report& report) {
  const std::vector<std::string> columns{"tokendraw", "llama.cpp", "One read", "Times faster",
                                         "Times one read"};
  report.table(kChartedTable, "XLM-RoBERTa's rows of 250,002 logits", columns);
  for (const RecordedChain& chain : recorded_chains()) {
    if (report.wants(chain.name)) run_case(report, chain, masked_recording(), true);
  }
  report.table("causal", "SmolLM2's rows of 49,152 logits", columns);
  for (const RecordedChain& chain : recorded_chains()) {
    if (report.wants(chain.name)) run_case(report, chain, causal_recording(), false);
  }
}

}  // namespace tokendraw::bench
