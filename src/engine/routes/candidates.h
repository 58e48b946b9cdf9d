// The candidates route: where the first cuts keep only the best tokens, list those and forget the
// row.
//
// With late edits, the penalties and DRY wait for that list too. They only lower logits, so a token
// below the list's bound stays below it, and the listed tokens that still reach the bound after the
// edits are all that do. If the cuts need more, the bound is lowered and the list is made again.
#pragma once

#include "plan/step_plan.h"

namespace tokendraw {

// Every token with a logit of at least `bound`, in no order.
struct Candidates {
  i32 count = 0;  // 0 where the search gave up: at a NaN, with no live token, or with too many
  float top = 0;
  float bound = 0;
};

// A back end's list. All the threads of its team call each function together.
template <class T>
concept CandidateFinder =
    requires(T& finder, i32 count, float bound, float (*bound_from)(float, float)) {
      // The longest list that the cuts can take.
      { T::kMostKept } -> std::convertible_to<i32>;
      // Lists the tokens from bound_from(b, top) up. At least `count` tokens reach b, or all do.
      { finder.find(count, bound_from) } -> std::same_as<Candidates>;
      // Lists them afresh, unedited, from a lower bound.
      { finder.find_from(bound) } -> std::same_as<Candidates>;
      // Applies the plan's late edits to the list, and returns its largest logit.
      { finder.edit(count) } -> std::same_as<float>;
      // Drops those below the bound, and returns how many stay.
      { finder.keep_from(bound, count) } -> std::same_as<i32>;
    };

template <CandidateFinder Finder>
TD_FN Candidates after_late_edits(Finder& finder, const StepPlan& plan, Candidates listed) {
  // Lowering the bound by a fifth of its distance from the top lists a few times as many tokens.
  float drop = (listed.top - listed.bound) / 5;
  TD_NO_UNROLL
  for (; listed.count > 0; drop *= 3) {
    const float top = finder.edit(listed.count);
    float bound = plan.has_top_k ? listed.bound : plan.least_kept(top, top);
    if (bound >= listed.bound) {
      const i32 count = finder.keep_from(bound, listed.count);
      if (count > Finder::kMostKept) break;
      if (count >= plan.n_best || bound == -kLargest) return {count, top, bound};
      float lower = bound - drop;
      // A finder that can aim at a number of tokens lists no more than it is likely to need.
      if constexpr (requires { finder.bound_for(count); }) {
        const i32 wanted = 2 * listed.count;
        const float aimed = wanted <= Finder::kMostKept ? finder.bound_for(wanted) : bound;
        if (aimed < bound) lower = aimed;
      }
      bound = lower < bound ? greater(lower, -kLargest) : -kLargest;
    }
    listed = finder.find_from(bound);
  }
  return {};
}

// Lists all that the plan's cuts can keep, with every edit applied. The early edits have run.
template <CandidateFinder Finder>
TD_FN Candidates find_candidates(Finder& finder, const StepPlan& plan, Route route, i32 n_wanted) {
  const bool edits_late = route == Route::late_edits;
  const Candidates listed = finder.find(n_wanted, [&](float bound, float top) {
    return edits_late ? bound : plan.least_kept(bound, top);
  });
  return edits_late ? after_late_edits(finder, plan, listed) : listed;
}

}  // namespace tokendraw
