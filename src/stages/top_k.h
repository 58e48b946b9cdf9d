#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Keeps exactly the best k.
struct TopK {
  static constexpr Stage kStage = Stage::top_k;
  i32 k;

  static std::optional<TopK> make(Builder& builder) {
    if (builder.settings.top_k <= 0) return {};
    return TopK{builder.settings.top_k};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& /*step*/) const {
    row.keep_first(k);
  }
};

}  // namespace tokendraw
