#pragma once

#include "stages/reductions.h"
#include "stages/stage.h"

namespace tokendraw {

// Favours the tokens whose probability is near a target, and steers that target so that the drawn
// tokens' moving average meets the setting. The curve's constants are llama.cpp's.
struct AdaptiveP {
  static constexpr Traits kTraits{"adaptive_p", Effect::reshape, Traits::kLearns};
  float target;
  float decay;

  static StageSpec describe() {
    return {
        .letter = 'a',
        .position = Position::last,
        .section = "learning",
        .settings = {{.name = "adaptive_target",
                      .place = &Settings::adaptive_target,
                      .help =
                          "Adaptive-p: the logit becomes `-10 * x^2 / (1 + x)`, where `x = abs(p - "
                          "aim) / 0.3` and `aim` is `2 * target - average`, held to [0, 1]. "
                          "Negative is off, and so is 0 unless `samplers` names `adaptive_p`",
                      .range = {-ValueRange::kUnbounded, 1},
                      .turns_on = true},
                     {.name = "adaptive_decay",
                      .place = &Settings::adaptive_decay,
                      .help = "The decay of `average`, the moving average of the drawn tokens' `p`",
                      .range = {0, 0.99F}}},
        .requirement = "adaptive-p needs an adaptive_target above 0"};
  }

  static std::optional<AdaptiveP> make(Builder& builder) {
    // Front ends send 0 for off, so that value needs `samplers` to name the stage.
    const Settings& s = builder.settings;
    if (s.adaptive_target < 0 || (s.adaptive_target == 0 && !s.samplers)) return {};
    const float target = s.adaptive_target;
    const float decay = s.adaptive_decay;
    builder.needs_spare = true;
    builder.first_feedback = {target / (1 - decay), 1 / (1 - decay)};
    return AdaptiveP{target, decay};
  }

  // A token's new logit. It also notes the old probability, for `learn`.
  struct Curve {
    Weigher weigher;
    double per_total;
    double aim;
    u32* before;

    TD_FN float operator()(Token id, float logit) const {
      constexpr double kWidth = 0.3;
      constexpr double kSharpness = 10;
      const double probability = weigher.weight(logit) * per_total;
      before[id] = bits_as<u32>(static_cast<float>(probability));
      const double distance = fabs(probability - aim) * (1 / kWidth);
      return static_cast<float>(-kSharpness * distance * distance / (1 + distance));
    }
  };

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    const Feedback seen = step.sequence.feedback;
    const double aim = clamped(2.0 * target - double{seen.value} / seen.weight, 0.0, 1.0);
    const double per_total = 1 / total_weight(row);
    row.replace(Curve{row.weigher(), per_total, aim, step.spare});
  }

  template <class Row>
  TD_FN Feedback learn(Row& /*row*/, Step& step, Key drawn) const {
    const Feedback seen = step.sequence.feedback;
    return {bits_as<float>(step.spare[id_of(drawn)]) + decay * seen.value, 1 + decay * seen.weight};
  }
};

}  // namespace tokendraw
