#include <algorithm>
#include <array>

#include "request/resolve.h"
#include "request/stage_names.h"

namespace tokendraw {
namespace {

using enum Stage;

constexpr std::array kFirst{allowed_token_ids, logit_bias, bad_words,
                            no_repeat_ngram,   min_tokens, thinking_budget};
constexpr std::array kLast{mirostat_1, mirostat_2, adaptive_p};

std::vector<Stage> default_order(Dialect dialect) {
  if (dialect == Dialect::vllm) {
    return {penalties, dry,       temperature, smoothing, top_n_sigma, top_h, min_p,  top_k,
            tail_free, typical_p, top_p,       top_a,     epsilon,     eta,   p_less, xtc};
  }
  if (dialect == Dialect::transformers) {
    return {penalties, dry,   temperature, smoothing, top_n_sigma, top_h, top_k,  tail_free,
            top_p,     min_p, typical_p,   top_a,     epsilon,     eta,   p_less, xtc};
  }
  return {penalties, dry,   top_n_sigma, top_h, top_k,  tail_free, typical_p,   top_p,
          min_p,     top_a, epsilon,     eta,   p_less, xtc,       temperature, smoothing};
}

bool holds(const std::vector<Stage>& stages, Stage stage) {
  return std::ranges::find(stages, stage) != stages.end();
}

// A stage that llama.cpp's list cannot name is not dropped for being left out: it follows the
// nearest stage that runs before it in the dialect's order.
std::vector<Stage> listed_order(std::vector<Stage> order, const std::vector<Stage>& by_default) {
  std::erase_if(order, [&](Stage stage) { return !holds(by_default, stage); });
  auto place = order.begin();
  for (const Stage stage : by_default) {
    if (const auto listed = std::ranges::find(order, stage); listed != order.end()) {
      place = listed + 1;
    } else if (!llama_cpp_lists(stage)) {
      place = order.insert(place, stage) + 1;
    }
  }
  return order;
}

}  // namespace

std::vector<Stage> stage_order(const Settings& settings) {
  const auto& listed = settings.samplers;
  std::vector<Stage> order = default_order(settings.dialect);
  if (listed) order = listed_order(*listed, order);
  order.insert(order.begin(), kFirst.begin(), kFirst.end());
  for (const Stage stage : kLast) {
    // Front ends send an adaptive_target of 0 for off, so that value needs the list to name it.
    const bool needs_naming = llama_cpp_lists(stage) &&
                              (listed || (stage == adaptive_p && settings.adaptive_target == 0));
    if (!needs_naming || (listed && holds(*listed, stage))) order.push_back(stage);
  }
  return order;
}

}  // namespace tokendraw
