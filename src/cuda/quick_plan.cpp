#include "cuda/quick_plan.h"

namespace tokendraw::cuda {

QuickPlan QuickPlan::of(const Program& program) {
    QuickPlan plan;
    bool needs_total = false;
    for (i32 i = 0; i < program.size; ++i) {
      const Instruction& instruction = program.stages[i];
      const bool is_usual = instruction.visit<UsualStages>([&]<class S>(const S& stage) {
        if constexpr (std::is_same_v<S, TopP>) needs_total = true;
        if (needs_total || (plan.head > 0 && plan.must_cut_by < 0)) return;
        if constexpr (std::is_same_v<S, MinP>) plan = {kMostQuickHead, i};
        if constexpr (std::is_same_v<S, TopK>) {
          if (stage.k <= kMostQuickHead) plan = {stage.k, -1};
        }
      });
      if (i < program.edits_end ? !instruction.edits() : !is_usual) return {};
    }
    return plan;
  }

}  // namespace tokendraw::cuda
