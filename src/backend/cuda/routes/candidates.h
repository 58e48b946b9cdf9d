// The candidates route on a GPU, for a usual chain. engine/routes/candidates.h explains it.
#pragma once

#include "backend/cuda/routes/finder.h"
#include "backend/cuda/routes/race.h"

namespace tokendraw::cuda {

// The head as a row for the cuts, in one warp's registers: a lane holds two neighbouring ranks.
template <class Hw>
class WarpList : public Scale {
 public:
  TD_FN WarpList(const Key* keys, i32 size)
      : Scale(logit_of(keys[0]), {}),
        size_(size),
        logits_{logit_of(keys[rank()]), logit_of(keys[rank() + 1])} {}

  [[nodiscard]] TD_FN i32 size() const { return size_; }

  template <class S>
  TD_FN void apply(const StepPlan::Cut<S>& cut, Step& step) {
    if (!cut.is_on) return;
    temperature_ = cut.temperature;
    cut.stage.apply(*this, step);
  }

  TD_FN void keep_from(float logit, i32 min_keep) {
    keep(logits_[0] >= logit, logits_[1] >= logit, min_keep);
  }

  TD_FN void keep_mass(float p, i32 min_keep) {
    const Weigher weights = weigher();
    const Mass first = weights.mass(rank() < size_ ? logits_[0] : -kInfinity);
    const Mass second = weights.mass(rank() + 1 < size_ ? logits_[1] : -kInfinity);
    const Scanned sums = Hw::warp_scan(first + second);
    const Mass target = mass_to_reach(p, sums.total);
    keep(sums.upto - first - second < target, sums.upto - second < target, min_keep);
  }

 private:
  TD_FN static i32 rank() { return 2 * Hw::thread(); }

  // The ranks that pass are a prefix.
  TD_FN void keep(bool first, bool second, i32 min_keep) {
    const u32 own = (first & (rank() < size_) ? 1 : 0) + (second & (rank() + 1 < size_) ? 1 : 0);
    size_ = lesser(size_, greater(static_cast<i32>(Hw::warp_sum(own)), greater(min_keep, 1)));
  }

  i32 size_;
  float logits_[2];
};

// Cuts the head and draws. Like every quick way it returns kNoToken where it gives up. Otherwise
// the first warp has the token.
template <class Hw>
TD_FN Token draw_from(const Candidates& found) {
  static_assert(kMostUsualBest == 2 * kWarpSize && kMostUsualBest + kWarpSize <= Hw::kThreads);
  Shared& shared = Hw::shared();
  const StepPlan& plan = shared.slot.plan;
  if (found.count == 0) return kNoToken;
  const auto ticket_of = [&](Key key) {
    const float weight = Weigher(found.top, plan.temperature).weight(logit_of(key));
    return ticket(shared.step.noise.token(id_of(key)), weight, id_of(key));
  };
  if (!plan.has_top_k && !plan.top_p.is_on) {
    const Key key = BestTokenSearch<Hw>::own_key(found);
    return holder_of(BlockTeam<Hw>::max(key != 0 ? ticket_of(key) : 0));
  }
  if (!plan.has_top_k && found.count > kMostUsualBest) return kNoToken;
  const i32 listed = plan.has_top_k ? lesser(found.count, plan.n_best) : found.count;
  BestTokenSearch<Hw>::rank(found, listed);

  // The first warp cuts while the next two run the race for the whole head.
  i32 kept = 0;
  if (Hw::thread() < kWarpSize) {
    WarpList<Hw> list(shared.list, listed);
    list.apply(plan.early_min_p, shared.step);

    list.apply(plan.top_p, shared.step);
    list.apply(plan.late_min_p, shared.step);
    kept = list.size();
  } else if (const i32 i = Hw::thread() - kWarpSize; i < listed) {
    shared.head.tickets[i] = ticket_of(shared.list[i]);
  }
  Hw::barrier();
  const i32 i = Hw::thread();
  if (i >= kWarpSize) return 0;
  const u64* tickets = shared.head.tickets;
  return holder_of(WarpTeam<Hw>::max(
      greater(i < kept ? tickets[i] : 0, i + kWarpSize < kept ? tickets[i + kWarpSize] : 0)));
}

template <class Hw, bool kHasEdits>
TD_FN Token draw_from_head(const RowRoute route) {
  Shared& shared = Hw::shared();
  BlockFinder<Hw> finder(RawRow::of(shared.source), kHasEdits, route.kind == Route::late_edits);
  return draw_from<Hw>(find_candidates(finder, shared.slot.plan, route.kind, route.n_candidates));
}

// Edits the row itself, and then tries its head. A call in the usual path would spill registers.
template <class Hw>
TD_OUTLINE Token edit_and_draw_from_head() {
  Shared& shared = Hw::shared();
  const i32 count = shared.slot.plan.early_edits;
  prefetch_history<Hw>();
  WideRow<Passes<Hw>> row{Passes<Hw>()};
  for (i32 i = 0; i < count; ++i) apply_edit(shared.slot.program.stages[i], row, shared.step);
  Passes<Hw>::refresh();
  once(row.team(), [&] { shared.task.first_stage = count; });
  return shared.route.kind == Route::race ? kNoToken : draw_from_head<Hw, true>(shared.route);
}

}  // namespace tokendraw::cuda
