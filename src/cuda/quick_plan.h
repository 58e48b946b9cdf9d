// Decides, once for a request, whether cuda/quick_step.h can serve it, and works out the
// temperature that each of its stages meets.
#pragma once

#include "engine/scale.h"
#include "stages/program.h"

namespace tokendraw::cuda {

inline constexpr i32 kMostQuickHead = 64;

struct QuickPlan {
  template <class S>
  struct Cut {
    bool is_on = false;
    S stage{};
    Temperature temperature;
  };

  enum class Way : std::uint8_t { none, head, late_edits, race };
  using LateStages = StageList<Penalties, Dry>;

  Way way = Way::none;
  i32 early_edits = 0;  // how many stages edit the row itself
  i32 head = 0;         // top_k, or 1 where min_p sets the bound
  i32 net = 0;          // the tokens to find at first: the head, and some to spare for late edits
  float weighing_scale = 0;  // top_p's, or else the draw's; 0 where there can be no race
  float read_scale = 0;      // the same, where no edit keeps the read from weighing the row
  bool has_top_k = false;
  Cut<MinP> early_min_p;
  Cut<TopP> top_p;
  Cut<MinP> late_min_p;
  Temperature temperature;  // of the draw

  static QuickPlan of(const Program& program);

  // The least logit that the cuts can keep, given one that `head` tokens reach.
  [[nodiscard]] TD_FN float head_bound(float reached) const {
    return has_top_k ? reached : least_logit(early_min_p, reached);
  }

  // NaN where only the best token is kept.
  TD_FN static float least_logit(const Cut<MinP>& cut, float top) {
    return greater(logit_reaching(Scale(top, cut.temperature), cut.stage.log2_p), -kLargest);
  }
};

}  // namespace tokendraw::cuda
