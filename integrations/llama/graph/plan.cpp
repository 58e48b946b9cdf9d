#include "graph/plan.h"

#include <algorithm>
#include <optional>

namespace tokendraw::llama {
namespace {

// Beyond these, a temperature's inverse is too much for f32.
constexpr double kColdest = 1e-12;
constexpr double kHottest = 1e12;

// How many stages come before the first that repeats one, which a marker could not name.
std::size_t count_distinct(std::span<const Stage> stages) {
  std::size_t count = 0;
  for (split::StageSet seen = 0; count < stages.size(); seen |= split::set_of(stages[count++])) {
    if ((seen & split::set_of(stages[count])) != 0) break;
  }
  return count;
}

bool can_list(const Request& request, std::size_t index, const PlanLimits& limits) {
  const std::int32_t most = split::most_edits(request, index);
  if (most < 0 || most > limits.edits) return false;
  if (request.stages()[index] != Stage::logit_bias) return limits.history;
  return std::ranges::none_of(request.settings().logit_bias,
                              [](const LogitBias& entry) { return entry.bias == INFINITY; });
}

std::optional<Cut> cut_of(Stage stage, const Settings& settings, double temperature) {
  const std::int64_t floor = std::max(settings.min_keep, 1);
  if (stage == Stage::top_k) return Cut{stage, settings.top_k};
  if (stage == Stage::top_p) return Cut{stage, floor, settings.top_p, temperature};
  if (stage == Stage::min_p) return Cut{stage, floor, settings.min_p, temperature};
  return std::nullopt;
}

}  // namespace

Plan plan_operators(const Request& request, const PlanLimits& limits) {
  const Settings& settings = request.settings();
  const std::size_t end = std::min(count_distinct(request.stages()), limits.n_stages);
  Plan plan;
  while (plan.n_edits < end && can_list(request, plan.n_edits, limits)) ++plan.n_edits;

  double temperature = 1;
  for (std::size_t index = plan.n_edits; index < end; ++index) {
    const Stage stage = request.stages()[index];
    std::optional<Cut> cut = cut_of(stage, settings, temperature);
    if (stage == Stage::temperature && settings.dynatemp_range <= 0) {
      temperature = settings.temperature;
      if (temperature >= kColdest && temperature <= kHottest) continue;
      if (temperature <= 0) cut = Cut{Stage::top_k, 1};
    }
    if (!cut) break;
    plan.cuts.push_back(*cut);
    plan.n_stages = index + 1;
    if (temperature <= 0) break;
  }
  if (plan.cuts.empty()) return {};
  for (const Stage stage : request.stages().first(plan.n_stages)) plan.done |= split::set_of(stage);
  plan.done &= ~split::set_of(Stage::temperature);
  return plan;
}

Plan plan_own_operator(const Request& request, PlanLimits limits) {
  for (limits.n_stages = 1; limits.n_stages <= request.stages().size(); ++limits.n_stages) {
    Plan plan = plan_operators(request, limits);
    if (narrowed_width(plan.cuts, request.n_vocab()) == request.n_vocab()) continue;
    // min_p gives the same after the count as before it, but top_p would miss the dropped mass.
    if ((plan.done & split::set_of(Stage::top_p)) != 0) break;
    plan.done &= ~split::set_of(Stage::min_p);
    return plan;
  }
  return {};
}

}  // namespace tokendraw::llama
