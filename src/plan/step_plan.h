// The planner: the one place that analyses a request's stages. It runs once for a request, and the
// back ends only read what it found.
#pragma once

#include <vector>

#include "numeric/scale.h"
#include "stages/program.h"

namespace tokendraw {

// The largest top_k of a usual chain. A GPU holds that many tokens in one warp's registers.
inline constexpr i32 kMostUsualBest = 64;

struct StepPlan {
  template <class S>
  struct Cut {
    bool is_on = false;
    S stage{};
    Temperature temperature;  // the product of those before it
  };

  // The quickest that may serve. Where it cannot prove its token, the general route takes over.
  Route route = Route::general;
  // Whether the fields below describe every stage after the edits, and n_best is small.
  bool is_usual = false;
  bool has_top_k = false;
  // Whether the passes after the read should open few groups, so that one block of a GPU will do.
  bool opens_few = false;
  i32 early_edits = 0;  // how many stages edit the row itself; the later ones edit only candidates
  i32 late_bans = 0;    // how many of those, from the last, a GPU also leaves for the candidates
  // How many of the best tokens are needed: top_k or, where min_p sets the bound, its min_keep.
  i32 n_best = 0;
  i32 n_candidates = 0;  // to list at first: n_best, and some to spare where late edits lower them

  // What turns logits into the exponents whose sum the race needs: at top_p's temperature, or else
  // at the draw's. It is 0 where there can be no race.
  float weighing_scale = 0;
  float read_scale = 0;   // the same, where no edit keeps the first read from adding up that sum
  Cut<MinP> early_min_p;  // before any top_p
  Cut<TopP> top_p;
  Cut<MinP> late_min_p;
  Temperature temperature;  // of the draw

  [[nodiscard]] TD_FN i32 edits_before_bans() const { return early_edits - late_bans; }

  // The least logit that the cuts can keep, given one that n_best tokens reach, and the largest.
  [[nodiscard]] TD_FN float least_kept(float reached, float top) const {
    return has_top_k ? reached : lesser(least_logit(early_min_p, top), reached);
  }

  // NaN where only the best token is kept.
  TD_FN static float least_logit(const Cut<MinP>& cut, float top) {
    return greater(logit_reaching(Scale(top, cut.temperature), cut.stage.log2_p), -kLargest);
  }
};

// For an integration that runs some of the stages itself. `stages` names the program's.
std::vector<split::PlannedStage> plan_stages(const Program& program, std::span<const Stage> stages);

StepPlan plan_step(const Program& program);

}  // namespace tokendraw
