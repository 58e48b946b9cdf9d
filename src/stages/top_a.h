#pragma once

#include "stages/stage.h"
#include "stages/tallies.h"

namespace tokendraw {

// Keeps the tokens whose probability reaches a times the square of the largest.
struct TopA {
  static constexpr Stage kStage = Stage::top_a;
  float a;
  i32 min_keep;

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
