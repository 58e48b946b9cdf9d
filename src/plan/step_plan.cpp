#include "plan/step_plan.h"

namespace tokendraw {
namespace {

// The most that a list of candidates is worth making for.
constexpr i32 kMostBest = 256;

template <class S>
bool place(StepPlan::Cut<S>& cut, const S& stage, const Temperature& temperature) {
  const bool was_free = !cut.is_on;
  cut = {true, stage, temperature};
  return was_free;
}

// Each `add` returns whether the plan has a place for the stage.

bool add(StepPlan& plan, const FixedTemperature& stage) {
  plan.temperature = plan.temperature * stage.temperature;
  return true;
}

bool add(StepPlan& plan, const TopK& stage) {
  // Only a top_k of 1 gives the same before top_p as after it.
  if (plan.top_p.is_on && stage.k > 1) return false;
  plan.has_top_k = true;
  plan.n_best = lesser(plan.n_best, stage.k);
  return true;
}

bool add(StepPlan& plan, const TopP& stage) { return place(plan.top_p, stage, plan.temperature); }

bool add(StepPlan& plan, const MinP& stage) {
  return place(plan.top_p.is_on ? plan.late_min_p : plan.early_min_p, stage, plan.temperature);
}

// Returns whether every stage after the edits found a place.
bool add_cuts(StepPlan& plan, const Program& program) {
  for (i32 i = program.edits_end; i < program.size; ++i) {
    bool fits = false;
    program.stages[i].visit<UsualStages>([&](const auto& stage) { fits = add(plan, stage); });
    if (!fits) return false;
  }
  return true;
}

// Moves the last edits after the search for candidates, as far as they only lower logits.
void plan_late_edits(StepPlan& plan, const Program& program) {
  i32 spare = 0;
  for (bool is_late = true; is_late && plan.early_edits > 0; plan.early_edits -= is_late ? 1 : 0) {
    is_late = false;
    program.stages[plan.early_edits - 1].visit<CandidateEdits>([&](const auto& stage) {
      is_late = stage.edit_bounds().only_lowers;
      if (is_late)
        spare = greater(spare, plan.has_top_k ? stage.spare_candidates(plan.n_best) : 60);
    });
  }
  for (bool bans = true; bans && plan.edits_before_bans() > 0; plan.late_bans += bans ? 1 : 0) {
    bans = program.stages[plan.edits_before_bans() - 1].visit<CandidateBans>([](const auto&) {});
    if (bans && spare == 0) spare = 8;
  }
  plan.route = spare > 0 ? Route::late_edits : Route::candidates;
  plan.n_candidates = plan.n_best + spare;
}

template <class S>
bool has_floor(const StepPlan::Cut<S>& cut) {
  return cut.is_on && cut.stage.min_keep > 1;
}

float weighing_scale_of(const StepPlan& plan) {
  const float scale = (plan.top_p.is_on ? plan.top_p.temperature : plan.temperature).scale();
  const bool cuts_fit = !plan.has_top_k && !(plan.top_p.is_on && plan.early_min_p.is_on) &&
                        !has_floor(plan.early_min_p) && !has_floor(plan.top_p) &&
                        !has_floor(plan.late_min_p);
  return cuts_fit && is_moderate(scale) && is_moderate(plan.temperature.scale()) ? scale : 0;
}

}  // namespace

StepPlan plan_step(const Program& program) {
  // An edit after a cut or a temperature sees what those left, so nothing can be reordered.
  const std::span before_last_edit(program.stages, program.edits_end);
  if (!std::ranges::all_of(before_last_edit, &Instruction::edits)) return {};

  StepPlan plan{.early_edits = program.edits_end, .n_best = kMaxVocabulary};
  plan.is_usual = add_cuts(plan, program);
  if (plan.is_usual) plan.weighing_scale = weighing_scale_of(plan);
  if (!plan.has_top_k && !plan.early_min_p.is_on) {
    plan.route = plan.weighing_scale > 0 ? Route::race : Route::general;
    plan.read_scale = plan.early_edits == 0 ? plan.weighing_scale : 0;
    plan.opens_few = plan.route == Route::race && !plan.top_p.is_on;
    return plan;
  }
  // Once the start of the cuts has left only the best tokens, any stage may follow on their list.
  if (!plan.has_top_k) plan.n_best = greater(plan.early_min_p.stage.min_keep, 1);
  if (plan.n_best > kMostBest) return {};
  plan.is_usual &= plan.n_best <= kMostUsualBest;
  plan.opens_few = true;
  if (!plan.has_top_k && plan.n_best > 1) {
    // Late edits would not tell which of the two, min_p or min_keep, sets the bound.
    plan.route = Route::candidates;
    plan.n_candidates = plan.n_best;
    return plan;
  }
  plan_late_edits(plan, program);
  return plan;
}

std::vector<split::PlannedStage> plan_stages(const Program& program,
                                             std::span<const Stage> stages) {
  std::vector<split::PlannedStage> planned;
  planned.reserve(stages.size());
  double temperature = 1;
  for (const Stage stage : stages) {
    const Instruction& instruction = program.stages[planned.size()];
    split::PlannedStage& entry = planned.emplace_back(split::PlannedStage{stage});
    instruction.visit<SparseEdits>([&](const auto& edit) {
      if constexpr (requires { edit.edit_bounds(); }) {
        EditBounds& bounds = entry.edits.emplace(edit.edit_bounds());
        bounds.most_tokens = lesser(bounds.most_tokens, program.n_vocab);
      }
    });
    instruction.visit<UsualStages>([&](const auto& usual) {
      if constexpr (requires { usual.as_cut(); }) {
        entry.cut.emplace(usual.as_cut()).temperature = temperature;
      } else {
        temperature *= entry.temperature.emplace(usual.temperature.value());
      }
    });
  }
  return planned;
}

}  // namespace tokendraw
