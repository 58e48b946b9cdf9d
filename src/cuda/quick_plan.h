// Decides, once for a request, whether cuda/quick_step.h can serve it.
#pragma once

#include "stages/program.h"

namespace tokendraw::cuda {

inline constexpr i32 kMostQuickHead = 64;

struct QuickPlan {
  i32 head = 0;          // how many tokens to list; 0: there is no quick way
  i32 must_cut_by = -1;  // a min_p that must leave fewer than that, or -1 where top_k suffices

  static QuickPlan of(const Program& program);
};

}  // namespace tokendraw::cuda
