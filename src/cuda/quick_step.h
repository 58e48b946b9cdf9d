// A quicker way through the usual request: edits, then only the usual stages, the first cut being
// a small top_k or a min_p. Such cuts keep a prefix, so the stages can run on the row's head alone,
// as long as one of them ends inside it before top_p needs a total. It is only a speed-up: it runs
// the same stages on the same ShortList, and gives up wherever run_step has to decide.
#pragma once

#include "cuda/head.h"

namespace tokendraw::cuda {

template <class Hw>
TD_OUTLINE void apply_leading_edits() {
  Shared& shared = Hw::shared();
  const Program& program = shared.slot.program;
  WideRow<Passes<Hw>> row{Passes<Hw>()};
  for (i32 i = 0; i < program.edits_end; ++i) apply_edit(program.stages[i], row, shared.step);
  Passes<Hw>::refresh();
  once(row.team(), [&] { shared.task.first_stage = program.edits_end; });
}

// Returns false where run_step must go on. Otherwise the first warp has the token.
template <class Hw>
TD_FN bool quick_step(Token& token) {
  static_assert(kMostQuickHead + kWarpSize <= Hw::kThreads);
  Shared& shared = Hw::shared();
  const Program& program = shared.slot.program;
  const QuickPlan plan = shared.slot.quick;
  if (program.edits_end > 0) apply_leading_edits<Hw>();
  const i32 listed = QuickHead<Hw>::list(plan.head);
  if (listed == 0) return false;

  // The first warp cuts while the next ones make the noise.
  ShortList<WarpTeam<Hw>> list({}, Scale(logit_of(shared.list[0])), shared.list, listed);
  bool undecided = false;
  if (Hw::thread() < kWarpSize) {
    TD_NO_UNROLL
    for (i32 i = program.edits_end; i < program.size; ++i) {
      program.stages[i].template visit<UsualStages>([&](const auto& stage) { stage.apply(list, shared.step); });
      undecided |= i == plan.must_cut_by && list.size() == plan.head;
    }
  } else if (const i32 i = Hw::thread() - kWarpSize; i < listed) {
    shared.head.noise[i] = shared.step.noise.token(id_of(shared.list[i]));
  }
  if (Hw::barrier_any(undecided)) return false;
  if (Hw::thread() < kWarpSize) token = list.winner([&](i32 i) { return shared.head.noise[i]; });
  return true;
}

}  // namespace tokendraw::cuda
