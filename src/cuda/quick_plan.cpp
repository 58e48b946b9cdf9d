#include "cuda/quick_plan.h"

namespace tokendraw::cuda {
namespace {

// Each returns whether the plan has a place for the stage.

template <class S>
bool place(QuickPlan::Cut<S>& cut, const S& stage, const Temperature& temperature) {
  const bool was_free = !cut.is_on;
  cut = {true, stage, temperature};
  return was_free;
}

bool add(QuickPlan& plan, const FixedTemperature& stage) {
  plan.temperature = plan.temperature * stage.temperature;
  return true;
}

bool add(QuickPlan& plan, const TopK& stage) {
  // Only a top_k of 1 gives the same before top_p as after it.
  if (plan.top_p.is_on && stage.k > 1) return false;
  plan.has_top_k = true;
  plan.head = lesser(plan.head, stage.k);
  return true;
}

bool add(QuickPlan& plan, const TopP& stage) { return place(plan.top_p, stage, plan.temperature); }

bool add(QuickPlan& plan, const MinP& stage) {
  return place(plan.top_p.is_on ? plan.late_min_p : plan.early_min_p, stage, plan.temperature);
}

}  // namespace

QuickPlan QuickPlan::of(const Program& program) {
  QuickPlan plan{.head = kMaxVocabulary};
  for (i32 i = 0; i < program.size; ++i) {
    bool fits = program.stages[i].edits();
    if (i >= program.edits_end) {
      program.stages[i].visit<UsualStages>([&](const auto& stage) { fits = add(plan, stage); });
    }
    if (!fits) return {};
  }
  if (plan.has_top_k) return plan.head <= kMostQuickHead ? plan : QuickPlan{};
  plan.head = 1;
  return plan.early_min_p.is_on && plan.early_min_p.stage.min_keep <= 1 ? plan : QuickPlan{};
}

}  // namespace tokendraw::cuda
