#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Quadratic smoothing: bends the logits about the largest, which becomes 0.
struct Smoothing {
  static constexpr Traits kTraits{"smoothing", Effect::reshape};
  double square;
  double cube;

  static StageSpec describe() {
    return {.aliases = {"quadratic_sampling"},
            .after = {"temperature"},
            .section = "shaping",
            .settings = {{.name = "smoothing_factor",
                          .place = &Settings::smoothing_factor,
                          .help = "With `d = l - max l`, the logit becomes `factor * (-(3 - curve) "
                                  "/ 2 * d^2 + (curve - 1) / 2 * d^3)`",
                          .range = kNotNegative,
                          .turns_on = true,
                          .spoils_greedy = true},
                         {.name = "smoothing_curve",
                          .place = &Settings::smoothing_curve,
                          .help = "The curve of smoothing. Above 3 it changes the ranking",
                          .range = {1, 10}}},
            .requirement = "smoothing_factor is 0"};
  }

  static std::optional<Smoothing> make(Builder& builder) {
    const double factor = builder.settings.smoothing_factor;
    const double curve = builder.settings.smoothing_curve;
    if (factor <= 0) return {};
    return Smoothing{(curve - 3) / 2 * factor, (curve - 1) / 2 * factor};
  }

  // A token's new logit.
  struct Curve {
    double square;
    double cube;
    double inverse_temperature;
    float top;

    TD_FN float operator()(Token /*id*/, float logit) const {
      const double gap = greater((double{logit} - top) * inverse_temperature, -1e60);
      return saturate(gap * gap * (square + cube * gap));
    }
  };

  template <class Row>
  TD_FN void apply(Row& row, Step& /*step*/) const {
    if (row.top() == kInfinity) return;
    row.replace(Curve{square, cube, row.temperature().inverse(), row.top()});
  }
};

}  // namespace tokendraw
