#pragma once

#include "stages/reductions.h"
#include "stages/stage.h"

namespace tokendraw {

// Cuts where the sorted probabilities have made a share z of all their bending. It is the one stage
// that sorts its survivors, since every second difference counts.
struct TailFree {
  static constexpr Traits kTraits{"tail_free", Effect::prefix_cut};
  float z;
  i32 min_keep;

  static StageSpec describe() {
    return {.aliases = {"tfs_z", "tfs"},
            .after = {"top_k", "top_k", "top_k", "top_a", "eta"},
            .section = "cuts",
            .settings = {{.name = "tfs_z",
                          .place = &Settings::tfs_z,
                          .help = "Tail-free: keeps the tokens before the place where the absolute "
                                  "second differences of the sorted `p` pass this share of their "
                                  "sum. It cuts nothing if the sum is at most 1e-6",
                          .range = kFraction,
                          .aliases = {"tfs"},
                          .turns_on = true}},
            .also_reads = {"min_keep"}};
  }

  static std::optional<TailFree> make(Builder& builder) {
    if (builder.settings.tfs_z >= 1) return {};
    builder.needs_spare = true;
    return TailFree{builder.settings.tfs_z, builder.settings.min_keep};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    const i32 size = row.sort_into(step.spare);
    if (size <= 2) return;
    // In double: the differences of f32 weights would be mostly rounding on a flat row.
    const auto weight = [sorted = step.spare, top = row.top(),
                         scale = row.temperature().inverse() * kLog2E](i32 i) {
      const float logit = from_sortable(sorted[i]);
      return exp2_f64(logit == top ? 0 : (double{logit} - top) * scale);
    };
    const auto bend = [=](i32 i) {
      return to_mass(fabs(weight(i) - 2 * weight(i + 1) + weight(i + 2)));
    };
    const Mass all_bends = sum_over(row.team(), size - 2, bend);
    if (to_real(all_bends) <= 1e-6 * total_weight(row)) return;
    const Mass exceeded = mass_to_reach(z * (1 + 2 * kSlack), all_bends);
    const i32 cut = first_reaching(row.team(), size - 2, exceeded, bend).index;
    if (cut < size - 2) row.keep_first(greater(cut, greater(min_keep, 1)));
  }
};

}  // namespace tokendraw
