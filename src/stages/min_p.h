#pragma once

#include "stages/stage.h"
#include "stages/tallies.h"

namespace tokendraw {

// Keeps the tokens whose probability reaches p times the largest.
struct MinP {
  static constexpr Stage kStage = Stage::min_p;
  double log2_p;
  i32 min_keep;

  static std::optional<MinP> make(Builder& builder) {
    if (builder.settings.min_p <= 0) return {};
    return MinP{log2_f64(builder.settings.min_p), builder.settings.min_keep};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& /*step*/) const {
    keep_weights_from(row, log2_p, min_keep);
  }
};

}  // namespace tokendraw
