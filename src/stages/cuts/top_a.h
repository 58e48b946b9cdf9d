#pragma once

#include "stages/reductions.h"
#include "stages/stage.h"

namespace tokendraw {

// Keeps the tokens whose probability reaches a times the square of the largest.
struct TopA {
  static constexpr Traits kTraits{"top_a", Effect::prefix_cut};
  float a;
  i32 min_keep;

  static StageSpec describe() {
    return {.after = {"min_p", "top_p", "typical_p", "top_k", "tail_free"},
            .section = "cuts",
            .settings = {{.name = "top_a",
                          .place = &Settings::top_a,
                          .help = "Keeps `p >= top_a * (max p)^2`",
                          .range = kFraction,
                          .turns_on = true}},
            .also_reads = {"min_keep"}};
  }

  static std::optional<TopA> make(Builder& builder) {
    if (builder.settings.top_a <= 0) return {};
    return TopA{builder.settings.top_a, builder.settings.min_keep};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& /*step*/) const {
    keep_weights_from(row, log2_f64(a / total_weight(row)), min_keep);
  }
};

}  // namespace tokendraw
