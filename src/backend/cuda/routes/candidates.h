// The candidates route on a GPU, for a usual chain. engine/routes/candidates.h explains it.
#pragma once

#include "backend/cuda/routes/long_list.h"
#include "backend/cuda/routes/race.h"

namespace tokendraw::cuda {

// The sorted candidates as a row for the cuts, in one warp's registers: a lane holds two
// neighbouring ranks.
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

// Cuts the candidates and draws. It returns kNoToken where the general route has to take over.
// Otherwise the first warp has the token.
template <class Hw>
TD_FN Token draw_from(const Candidates& found) {
  static_assert(kMostUsualBest == 2 * kWarpSize && kMostUsualBest + kWarpSize <= Hw::kThreads);
  Shared& shared = Hw::shared();
  const StepPlan& plan = shared.slot.plan;
  if (found.count == 0) return kNoToken;
  const auto score_key_of = [&](Key key) {
    const float weight = Weigher(found.top, plan.temperature).weight(logit_of(key));
    return score_key(shared.step.noise.token(id_of(key)), weight, id_of(key));
  };
  if (!plan.has_top_k && !plan.top_p.is_on && plan.n_best == 1) {
    const Key key = BestTokenSearch<Hw>::own_key(found);
    return token_of(BlockTeam<Hw>::max(key != 0 ? score_key_of(key) : 0));
  }
  if (!plan.has_top_k && found.count > kMostUsualBest) return kNoToken;
  const i32 listed = plan.has_top_k ? lesser(found.count, plan.n_best) : found.count;
  BestTokenSearch<Hw>::rank(found, listed);

  // The first warp cuts while the next two run the race for all the candidates.
  i32 kept = 0;
  if (Hw::thread() < kWarpSize) {
    WarpList<Hw> list(shared.list, listed);
    list.apply(plan.early_min_p, shared.step);

    list.apply(plan.top_p, shared.step);
    list.apply(plan.late_min_p, shared.step);
    kept = list.size();
  } else if (const i32 i = Hw::thread() - kWarpSize; i < listed) {
    shared.route_state.score_keys[i] = score_key_of(shared.list[i]);
  }
  Hw::barrier();
  const i32 i = Hw::thread();
  if (i >= kWarpSize) return 0;
  const u64* score_keys = shared.route_state.score_keys;
  return token_of(WarpTeam<Hw>::max(
      greater(i < kept ? score_keys[i] : 0, i + kWarpSize < kept ? score_keys[i + kWarpSize] : 0)));
}

template <class Hw, bool kHasEdits>
TD_FN Token draw_from_candidates(const RowRoute route) {
  Shared& shared = Hw::shared();
  BlockFinder<Hw, kHasEdits> finder(RawRow::of(shared.source), kHasEdits && shared.source.has_edits,
                                    route.kind == Route::late_edits);
  return draw_from<Hw>(find_candidates(finder, shared.slot.plan, route.kind, route.n_candidates));
}

// Applies the early edits to the row, and then tries the candidates route.
template <class Hw>
TD_FN Token edit_and_draw_from_candidates() {
  Shared& shared = Hw::shared();
  prefetch_history<Hw>();
  WideRow<Passes<Hw>> row{Passes<Hw>()};
  edit_early<Hw>(row);
  if (shared.source.has_edits) Passes<Hw>::refresh();
  return shared.route.kind == Route::race ? kNoToken : draw_from_candidates<Hw, true>(shared.route);
}

}  // namespace tokendraw::cuda
