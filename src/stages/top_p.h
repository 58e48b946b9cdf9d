#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Keeps the shortest prefix whose probability reaches p.
struct TopP {
  static constexpr Stage kStage = Stage::top_p;
  float p;
  i32 min_keep;

  static std::optional<TopP> make(Builder& builder) {
    if (builder.settings.top_p >= 1) return {};
    return TopP{builder.settings.top_p, builder.settings.min_keep};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& /*step*/) const {
    row.keep_mass(p, min_keep);
  }
};

}  // namespace tokendraw
