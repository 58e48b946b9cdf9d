// Late edits for any chain that starts with top_k or min_p: the candidates are found and edited as
// for a usual chain, and the engine's short list then runs the stages and writes the outputs.
#pragma once

#include "backend/cuda/passes/passes.h"
#include "backend/cuda/routes/finder.h"

namespace tokendraw::cuda {

// A CandidateFinder for more tokens than there are bins or threads.
template <class Hw>
class LongFinder : public BlockFinder<Hw> {
 public:
  static constexpr i32 kMostKept = kShortLimit;

  // The row has been checked.
  TD_FN explicit LongFinder(WideRow<Passes<Hw>>& row)
      : BlockFinder<Hw>(RawRow::of(Hw::shared().source), Hw::shared().source.has_edits, true),
        passes_(row.passes()),
        top_(row.top()) {}

  template <class BoundFrom>
  TD_FN Candidates find(i32 count, BoundFrom bound_from) {
    const float bound = bound_from(passes_.bound_for(count), top_);
    return {this->find_from(bound).count, top_, bound};
  }

 private:
  Passes<Hw> passes_;
  float top_;
};

// Applies the plan's early edits to the row, unless a route that gave up has done so.
template <class Hw>
TD_FN void edit_early(WideRow<Passes<Hw>>& row) {
  Shared& shared = Hw::shared();
  const i32 count = shared.slot.plan.edits_before_bans();
  for (i32 i = shared.task.first_stage; i < count; ++i)
    apply_edit(shared.slot.program.stages[i], row, shared.step);
  once(row.team(), [&] { shared.task.first_stage = count; });
}

// Leaves all that the cuts can keep in the list, edited and sorted, and returns how many they are.
// It returns 0 where it gives up. Either way, the task's first stage is the next to run.
template <class Hw>
TD_OUTLINE i32 list_long_with_late_edits(Passes<Hw> passes) {
  Shared& shared = Hw::shared();
  const StepPlan& plan = shared.slot.plan;
  WideRow<Passes<Hw>> row(passes);
  edit_early<Hw>(row);
  if (row.check() != Status::ok) return 0;
  LongFinder<Hw> finder(row);
  const i32 count = find_candidates(finder, plan, Route::late_edits, plan.n_candidates).count;
  if (count == 0) return 0;
  static_assert(kShortLimit <= kListCapacity / 2);  // the keys do not overwrite the tokens
  row.team().each(count, [&](i32 i) {
    const ListedToken token = TokenList<Hw>::at(i);
    shared.list[i] = make_key(token.logit, token.id);
  });
  if (Hw::thread() == 0) shared.task.first_stage = shared.slot.program.edits_end;
  row.team().sort(shared.list, count);
  return plan.has_top_k ? lesser(count, plan.n_best) : count;
}

}  // namespace tokendraw::cuda
