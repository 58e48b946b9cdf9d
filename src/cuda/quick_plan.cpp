#include "cuda/quick_plan.h"

#include "numeric/standard_floats.h"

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

// Penalties lower most of a head, and DRY only a few tokens.
i32 spare_for(const QuickPlan& plan, const Program& program) {
  if (plan.way != QuickPlan::Way::late_edits) return 0;
  if (!plan.has_top_k) return 60;
  i32 spare = 8;
  for (i32 i = plan.early_edits; i < program.edits_end; ++i) {
    program.stages[i].visit<StageList<Penalties>>(
        [&](const auto&) { spare = lesser(8 + plan.head, 104 - plan.head); });
  }
  return spare;
}

template <class S>
bool has_floor(const QuickPlan::Cut<S>& cut) {
  return cut.is_on && cut.stage.min_keep > 1;
}

float weighing_scale_of(const QuickPlan& plan) {
  // Far beyond these, the rough arithmetic overflows where the exact does not.
  const auto is_moderate = [](float scale) { return scale >= 0x1p-60F && scale <= 0x1p60F; };
  const float scale = (plan.top_p.is_on ? plan.top_p.temperature : plan.temperature).scale();
  const bool cuts_fit = !plan.has_top_k && !(plan.top_p.is_on && plan.early_min_p.is_on) &&
                        !has_floor(plan.top_p) && !has_floor(plan.late_min_p);
  return cuts_fit && is_moderate(scale) && is_moderate(plan.temperature.scale()) ? scale : 0;
}

}  // namespace

QuickPlan QuickPlan::of(const Program& program) {
  const StandardFloats standard;
  QuickPlan plan{.early_edits = program.edits_end, .head = kMaxVocabulary};
  for (i32 i = 0; i < program.size; ++i) {
    bool fits = program.stages[i].edits();
    if (i >= program.edits_end) {
      program.stages[i].visit<UsualStages>([&](const auto& stage) { fits = add(plan, stage); });
    }
    if (!fits) return {};
  }
  plan.weighing_scale = weighing_scale_of(plan);
  if (!plan.has_top_k && !plan.early_min_p.is_on) {
    plan.way = plan.weighing_scale > 0 ? Way::race : Way::none;
    plan.read_scale = plan.early_edits == 0 ? plan.weighing_scale : 0;
    return plan;
  }
  if (!plan.has_top_k && has_floor(plan.early_min_p)) return {};
  if (!plan.has_top_k) plan.head = 1;
  if (plan.head > kMostQuickHead) return {};
  while (plan.early_edits > 0 && lowers_late(program.stages[plan.early_edits - 1]))
    --plan.early_edits;
  plan.way = plan.early_edits < program.edits_end ? Way::late_edits : Way::head;
  plan.net = plan.head + spare_for(plan, program);
  return plan;
}

}  // namespace tokendraw::cuda
