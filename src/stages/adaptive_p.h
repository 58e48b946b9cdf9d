#pragma once

#include "stages/stage.h"
#include "stages/tallies.h"

namespace tokendraw {

// Favours the tokens whose probability is near a target, and steers that target so that the drawn
// tokens' moving average meets the setting. The curve's constants are llama.cpp's.
struct AdaptiveP {
  static constexpr Stage kStage = Stage::adaptive_p;
  float target;
  float decay;

  static std::optional<AdaptiveP> make(Builder& builder) {
    if (builder.settings.adaptive_target < 0) return {};
    const float target = lesser(builder.settings.adaptive_target, 1.0F);
    const float decay = clamped(builder.settings.adaptive_decay, 0.0F, 0.99F);
    builder.needs.learns = true;
    builder.needs_spare = true;
    builder.first_feedback = {target / (1 - decay), 1 / (1 - decay)};
    return AdaptiveP{target, decay};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    constexpr double kWidth = 0.3;
    constexpr double kSharpness = 10;
    const Feedback seen = step.sequence.feedback;
    const double aim = clamped(2.0 * target - double{seen.value} / seen.weight, 0.0, 1.0);
    const double per_total = 1 / total_weight(row);
    row.replace([=, weigher = row.weigher(), before = step.spare](Token id, float logit) {
      const double probability = weigher.weight(logit) * per_total;
      before[id] = bits_as<u32>(static_cast<float>(probability));
      const double distance = fabs(probability - aim) * (1 / kWidth);
      return static_cast<float>(-kSharpness * distance * distance / (1 + distance));
    });
  }

  template <class Row>
  TD_FN Feedback learn(Row& /*row*/, Step& step, Key drawn) const {
    const Feedback seen = step.sequence.feedback;
    return {bits_as<float>(step.spare[id_of(drawn)]) + decay * seen.value, 1 + decay * seen.weight};
  }
};

}  // namespace tokendraw
