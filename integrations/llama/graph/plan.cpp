#include "graph/plan.h"

#include <algorithm>

#include "graph/marker.h"

namespace tokendraw::llama {
namespace {

// Beyond these, a temperature's inverse is too much for f32.
constexpr double kColdest = 1e-12;
constexpr double kHottest = 1e12;

bool can_list(const EditBounds& edits, const PlanLimits& limits) {
  return edits.most_tokens <= limits.edits && !edits.adds_infinity &&
         (limits.history || !edits.reads_history);
}

}  // namespace

Plan plan_operators(const Request& request, const PlanLimits& limits) {
  const auto stages = split::planned_stages(request);
  Plan plan;
  split::StageSet seen = 0;
  for (std::size_t index = 0; index < std::min(stages.size(), limits.n_stages); ++index) {
    const auto& [stage, edits, cut, temperature] = stages[index];
    // A marker cannot name a stage twice.
    if ((seen & split::set_of(stage)) != 0 || split::set_of(stage) >= kUnmarkable) break;
    seen |= split::set_of(stage);
    if (edits && index == plan.n_edits && can_list(*edits, limits)) {
      ++plan.n_edits;
    } else if (cut) {
      plan.cuts.push_back(*cut);
      plan.n_stages = index + 1;
      plan.done = seen & ~split::set_of(Stage::temperature);
      if (stage == Stage::temperature) break;
    } else if (!temperature || *temperature < kColdest || *temperature > kHottest) {
      break;
    }
  }
  return plan.cuts.empty() ? Plan() : plan;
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
