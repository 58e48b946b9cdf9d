// What a step needs of a row whose logits are computed on demand.
#pragma once

#include "stages/program.h"

namespace tokendraw {

// A screen can serve the edits that a chain starts with, and the temperatures, top_k, min_p and one
// top_p that follow them.
struct ScreenPlan {
  // The longest list of exact tokens that the search keeps.
  static constexpr i32 kMostListed = 1024;

  enum class Need : std::uint8_t {
    token,      // those stages are the whole chain, and only the draw follows
    survivors,  // later stages or outputs look at all that those stages keep
    whole_row,
  };

  Need need = Need::whole_row;
  bool has_cuts = false;
  i32 edits_end = 0;
  i32 cuts_end = 0;
  i32 top_p = -1;              // its index
  i32 n_listed = kMostListed;  // how many of the best tokens the cuts look at
};

// For the stages [first, last). `sees_survivors` says that the step's outputs describe them.
TD_FN ScreenPlan plan_screen(const Program& program, i32 first, i32 last, bool sees_survivors) {
  ScreenPlan plan{.edits_end = first};
  last = lesser(last, program.size);
  while (plan.edits_end < last && program.stages[plan.edits_end].edits()) ++plan.edits_end;
  bool has_floor = false;
  for (plan.cuts_end = plan.edits_end; plan.cuts_end < last; ++plan.cuts_end) {
    bool fits = false;
    program.stages[plan.cuts_end].visit<UsualStages>([&](const auto& stage) {
      using S = std::remove_cvref_t<decltype(stage)>;
      if constexpr (std::is_same_v<S, TopK>) {
        fits = stage.k <= ScreenPlan::kMostListed;
        if (fits && plan.top_p < 0) plan.n_listed = lesser(plan.n_listed, stage.k);
        has_floor |= fits;
      } else if constexpr (std::is_same_v<S, MinP>) {
        fits = stage.min_keep <= ScreenPlan::kMostListed;
        has_floor |= fits;
      } else if constexpr (std::is_same_v<S, TopP>) {
        fits = plan.top_p < 0;
        if (fits) plan.top_p = plan.cuts_end;
      } else {
        fits = std::is_same_v<S, FixedTemperature>;
      }
    });
    if (!fits) break;
  }
  plan.has_cuts = has_floor || plan.top_p >= 0;
  if (plan.cuts_end >= last && !sees_survivors) {
    plan.need = ScreenPlan::Need::token;
  } else if (has_floor) {
    // The place of top_p's cut depends on every logit, so top_p alone gives no floor.
    plan.need = ScreenPlan::Need::survivors;
  }
  return plan;
}

}  // namespace tokendraw
