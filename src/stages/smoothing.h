#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Quadratic smoothing: bends the logits about the largest, which becomes 0.
struct Smoothing {
  static constexpr Stage kStage = Stage::smoothing;
  double square;
  double cube;

  static std::optional<Smoothing> make(Builder& builder) {
    const double factor = builder.settings.smoothing_factor;
    const double curve = builder.settings.smoothing_curve;
    if (factor <= 0) return {};
    return Smoothing{(curve - 3) / 2 * factor, (curve - 1) / 2 * factor};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& /*step*/) const {
    if (row.top() == kInfinity) return;
    row.replace(
        [self = *this, top = row.top(), inverse = row.temperature().inverse()](Token, float logit) {
          const double gap = greater((double{logit} - top) * inverse, -1e60);
          return saturate(gap * gap * (self.square + self.cube * gap));
        });
  }
};

}  // namespace tokendraw
