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

bool lowers_late(const Instruction& instruction) {
  bool lowers = false;
  instruction.visit<QuickPlan::LateStages>(
      [&](const auto& stage) { lowers = stage.only_lowers(); });
  return lowers;
}

template <class S>
bool has_floor(const QuickPlan::Cut<S>& cut) {
  return cut.is_on && cut.stage.min_keep > 1;
}

// For a request with neither a top_k nor a min_p before its top_p.
QuickPlan as_race(QuickPlan plan) {
  // Below this, a difference of logits that overflows could still have weight.
  constexpr float kLeastScale = 0x1p-60F;
  plan.way = QuickPlan::Way::race;
  plan.weighing_scale = (plan.top_p.is_on ? plan.top_p.temperature : plan.temperature).scale();
  const bool fits = !has_floor(plan.top_p) && !has_floor(plan.late_min_p) &&
                    lesser(plan.weighing_scale, plan.temperature.scale()) >= kLeastScale;
  return fits ? plan : QuickPlan{};
}

}  // namespace

QuickPlan QuickPlan::of(const Program& program) {
  QuickPlan plan{.early_edits = program.edits_end, .head = kMaxVocabulary};
  for (i32 i = 0; i < program.size; ++i) {
    bool fits = program.stages[i].edits();
    if (i >= program.edits_end) {
      program.stages[i].visit<UsualStages>([&](const auto& stage) { fits = add(plan, stage); });
    }
    if (!fits) return {};
  }
  if (!plan.has_top_k) {
    plan.head = 1;
    if (!plan.early_min_p.is_on) return as_race(plan);
    if (has_floor(plan.early_min_p)) return {};
  }
  if (plan.head > kMostQuickHead) return {};
  while (plan.early_edits > 0 && lowers_late(program.stages[plan.early_edits - 1]))
    --plan.early_edits;
  plan.way = plan.early_edits < program.edits_end ? Way::late_edits : Way::head;
  return plan;
}

}  // namespace tokendraw::cuda
