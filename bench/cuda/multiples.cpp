#include "multiples.h"

#include <algorithm>
#include <array>
#include <cstdio>

namespace tokendraw::bench {
namespace {

constexpr std::int32_t kVocabulary = 151936;
constexpr std::size_t kMultiplesHistory = 4096;
constexpr std::array kBatches{1, 32, 128};
constexpr int kDraftLength = 4;
constexpr double kMixedGoal = 1.2;  // times the slowest kind alone

struct Kind {
  std::string name;
  double goal;  // the most that it may cost, as a multiple; 0 for none
  std::string fields;
  RowOptions asks{};
};

// The usual chain comes first.
std::vector<Kind> all_kinds() {
  const std::string rest = R"("dialect": "vllm", "temperature": 0.8, "top_p": 0.9)";
  const std::string usual = rest + R"(, "top_k": 50)";
  const std::string penalties = R"(, "repeat_penalty": 1.1, "repeat_last_n": -1)";
  const std::string dry = R"(, "dry_multiplier": 0.8)";
  const std::string xtc = R"(, "xtc_probability": 0.5)";
  const std::string min_p = R"("min_p": 0.05)";
  const std::string top_p = R"("top_p": 0.95)";
  return {
      {"usual", 0, usual},
      {"top_k-100", 1.5, rest + R"(, "top_k": 100)"},
      {"top_k-512", 1.5, rest + R"(, "top_k": 512)"},
      {"top_k-1024", 1.5, rest + R"(, "top_k": 1024)"},
      {"min_p-min_keep", 1.5, min_p + R"(, "min_keep": 5)"},
      {"usual-no_repeat", 1.5, usual + R"(, "no_repeat_ngram_size": 3)"},
      {"usual-kept", 1.5, usual, {.kept = 50}},
      {"temperature", 2, R"("temperature": 0.8)"},
      {"top_p", 2, top_p},
      {"top_p-penalties", 2, top_p + penalties},
      {"min_p-dry-xtc", 2, min_p + dry + xtc},
      {"dynatemp", 2, R"("dynatemp_range": 0.5)"},
      {"min_p-dynatemp", 2, min_p + R"(, "dynatemp_range": 0.5)"},
      {"adaptive_p", 2, R"("adaptive_target": 0.5)"},
      {"min_p-adaptive_p", 2, min_p + R"(, "adaptive_target": 0.5)"},
      {"n_sigma", 2.5, R"("top_n_sigma": 1.5)"},
      {"top_a", 2.5, R"("top_a": 0.2)"},
      {"epsilon", 2.5, R"("epsilon_cutoff": 0.0003)"},
      {"eta", 2.5, R"("eta_cutoff": 0.0009)"},
      {"p_less", 2.5, R"("p_less": true)"},
      {"mirostat_1", 2.5, R"("mirostat": 1)"},
      {"mirostat_2", 2.5, R"("mirostat": 2)"},
      {"usual-logprob-rank", 2.5, usual, {.logprobs = LogProbs::raw}},
      {"usual-top_20", 2.5, usual, {.top = 20, .logprobs = LogProbs::raw}},
      {"typical_p", 4, R"("typical_p": 0.9)"},
      {"top_p-final_logprob", 4, top_p, {.logprobs = LogProbs::final}},
      {"top_p-kept", 4, top_p, {.kept = 1024}},
      {"tail_free", 10, R"("tfs_z": 0.95)"},
      // The other stages, and combinations that front ends' presets use.
      {"greedy", 0, R"("temperature": 0)"},
      {"min_p", 0, min_p},
      {"top_h", 0, R"("top_h": 0.4)"},
      {"xtc", 0, R"("xtc_probability": 1)"},
      {"smoothing", 0, R"("smoothing_factor": 0.3)"},
      {"skew", 0, R"("skew": 0.5)"},
      {"usual-penalties", 0, usual + penalties},
      {"usual-fading", 0,
       usual + R"(, "repeat_penalty": 1.1, "repeat_last_n": 1024, "repeat_slope": 0.7)"},
      {"usual-dry", 0, usual + dry},
      {"usual-bias", 0, usual + R"(, "logit_bias": [[5, 2], [9, -100]])"},
      {"usual-bad_words", 0, usual + R"(, "bad_words": [[5], [6, 7]])"},
      {"usual-min_tokens", 0, usual + R"(, "min_tokens": 999, "stop_token_ids": [2])"},
      {"min_p-smoothing-penalties", 0, min_p + R"(, "smoothing_factor": 0.3)" + penalties},
      {"n_sigma-dry-xtc", 0, R"("top_n_sigma": 1.5, "temperature": 1.5)" + dry + xtc},
      {"top_a-tail_free-penalties", 0, R"("top_a": 0.1, "tfs_z": 0.95)" + penalties},
      {"top_k-typical_p-penalties", 0,
       R"("top_k": 100, "typical_p": 0.95, "top_p": 0.9)" + penalties},
  };
}

std::string name_of(const std::string& kind) { return "/multiples/" + kind + "/"; }

constexpr const char* kMixed = "mixed";  // of the kinds that have a goal
constexpr std::array kVerifications{std::pair{"verify-shared_noise", Verification::shared_noise},
                                    std::pair{"verify-block", Verification::block}};

RowRequest request_of(const Kind& kind) {
  return {Request::from_json("{" + kind.fields + "}", kVocabulary), kind.asks};
}

// Returns whether there is a time.
bool print_cell(std::optional<double> time, double unit, double goal) {
  if (!time) {
    std::printf(" WRONG RESULTS |");
    return false;
  }
  const double multiple = *time / unit;
  std::printf(" %.1f, %.2f%s |", *time, multiple, goal > 0 && multiple > goal ? " MISSED" : "");
  return true;
}

void start_line(const std::string& name, double goal) {
  std::printf(goal > 0 ? "\n| %s | %g |" : "\n| %s | |", name.c_str(), goal);
  std::fflush(stdout);
}

}  // namespace

std::vector<std::string> names_of_multiples() {
  std::vector<std::string> names;
  for (const Kind& kind : all_kinds()) {
    request_of(kind);  // so that `--list`, which needs no GPU, finds one that is refused
    names.push_back(name_of(kind.name));
  }
  names.push_back(name_of(kMixed));
  for (const auto& [name, mode] : kVerifications) names.push_back(name_of(name));
  return names;
}

bool time_multiples(Inputs& inputs, const Timer& timer, const DeviceOptions& options,
                    const std::function<bool(const std::string&)>& is_wanted) {
  if (std::ranges::none_of(names_of_multiples(), is_wanted)) return true;
  const SourceRows& rows = inputs.rows("real", kVocabulary, DType::bf16);
  const std::vector<Token> history = inputs.history(kMultiplesHistory, kVocabulary);
  const std::vector<Kind> kinds = all_kinds();
  const bool mixes = is_wanted(name_of(kMixed));
  std::printf(
      "\n### Multiples of the usual chain\n\nReal rows of %d in bf16. A cell has the µs and the "
      "multiple.\n\n| Request | Goal | Batch 1 | 32 | 128 |\n|---|---|---|---|---|",
      kVocabulary);

  bool all_right = true;
  std::array<double, kBatches.size()> usual_us{};
  std::vector<RowRequest> mixed;
  double slowest_us = 0;  // of those, in the largest batch
  for (const Kind& kind : kinds) {
    const bool is_usual = &kind == kinds.data();
    const bool is_mixed = mixes && (is_usual || kind.goal > 0);
    if (!is_usual && !is_mixed && !is_wanted(name_of(kind.name))) continue;
    const RowRequest request = request_of(kind);
    if (is_mixed) mixed.push_back(request);
    start_line(kind.name, kind.goal);
    for (std::size_t i = 0; i < kBatches.size(); ++i) {
      const auto time =
          Batch(rows, kBatches[i], timer).tokendraw_us({&request, 1}, history, options);
      if (is_usual) usual_us[i] = time.value_or(0);
      if (is_mixed && i + 1 == kBatches.size()) slowest_us = std::max(slowest_us, time.value_or(0));
      all_right &= print_cell(time, usual_us[i], kind.goal);
    }
  }
  if (mixes) {
    start_line("mixed, as a multiple of its slowest kind", kMixedGoal);
    std::printf(" | |");
    const auto time = Batch(rows, kBatches.back(), timer).tokendraw_us(mixed, history, options);
    all_right &= print_cell(time, slowest_us, kMixedGoal);
  }
  for (const auto& [name, mode] : kVerifications) {
    if (!is_wanted(name_of(name))) continue;
    start_line(std::string(name) + ", " + std::to_string(kDraftLength) + " drafts", 0);
    for (std::size_t i = 0; i < kBatches.size(); ++i) {
      const Batch batch(rows, kBatches[i] * (kDraftLength + 1), timer);
      const auto time =
          batch.verify_us(request_of(kinds.front()).request, kDraftLength, mode, options);
      all_right &= print_cell(time, usual_us[i], 0);
    }
  }
  std::puts("");
  return all_right;
}

}  // namespace tokendraw::bench
