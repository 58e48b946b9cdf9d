// Decides, once for a request, whether cuda/quick_step.h can serve it, and works out the
// temperature that each of its stages meets.
#pragma once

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

  i32 head = 0;  // top_k, or 1 where min_p sets the bound; 0: there is no quick way
  bool has_top_k = false;
  Cut<MinP> early_min_p;
  Cut<TopP> top_p;
  Cut<MinP> late_min_p;
  Temperature temperature;  // of the draw

  static QuickPlan of(const Program& program);
};

}  // namespace tokendraw::cuda
