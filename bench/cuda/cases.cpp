#include "cases.h"

namespace tokendraw::bench {
namespace {

constexpr std::int32_t kGoalVocabulary = 128256;
constexpr std::size_t kHistory = 16384;

Chain with_history(const std::string& name, bool penalties, bool dry) {
  Settings settings = usual_chain().settings;
  if (penalties) {
    settings.repeat_penalty = 1.1F;
    settings.frequency_penalty = 0.01F;
    settings.presence_penalty = 0.1F;
    settings.repeat_last_n = -1;
    settings.penalize_prompt = true;
  }
  if (dry) settings.dry_multiplier = 0.8F;
  return {name, settings, kHistory};
}

}  // namespace

// vLLM's order puts the temperature first, as FlashInfer's callers do.
Chain usual_chain() {
  return {"usual", {.dialect = Dialect::vllm, .temperature = 0.8, .top_k = 50, .top_p = 0.9F}};
}

std::string Case::name() const {
  return "/" + chain.name + "/" + shape + (type == DType::f32 ? "/f32" : "/bf16") + "/v" +
         std::to_string(n_vocab) + "/b" + std::to_string(n_rows) + "/";
}

std::optional<double> Case::goal_us() const {
  if (chain.name != usual_chain().name || n_vocab != kGoalVocabulary) return std::nullopt;
  if (n_rows == 1) return 6.4;
  if (n_rows == 32) return type == DType::f32 ? 11 : 9;
  if (n_rows == 128) return type == DType::f32 ? 28 : 18;
  return std::nullopt;
}

std::vector<Case> all_cases() {
  const std::vector<Chain> chains = {usual_chain(),
                                     {"top_p", {.top_p = 0.9F}},
                                     {"min_p", {.min_p = 0.05F}},
                                     with_history("penalties", true, false),
                                     with_history("dry", false, true),
                                     with_history("both", true, true)};
  std::vector<Case> cases;
  const auto add = [&](const Chain& chain, const char* shape, std::int32_t n_vocab) {
    for (const DType type : {DType::bf16, DType::f32}) {
      for (const int n_rows : {1, 8, 32, 128, 256}) {
        cases.push_back({chain, shape, type, n_vocab, n_rows});
      }
    }
  };
  for (const Chain& chain : chains) {
    for (const int n_vocab : {kGoalVocabulary, 32000, 262144}) add(chain, "real", n_vocab);
    if (chain.history > 0) continue;
    for (const char* shape : {"peaked", "flat"}) add(chain, shape, kGoalVocabulary);
  }
  return cases;
}

}  // namespace tokendraw::bench
