#pragma once

#include "numeric/key.h"
#include "numeric/weight.h"

namespace tokendraw {

// The best tokens of a row, in rank order.
struct BestTokens {
  const Key* keys;
  i32 size;
};

// What both kinds of row know about how logits become weights. A temperature keeps the ranking, so
// it is only noted here, and no logit is divided.
class Scale {
 public:
  Scale() = default;
  TD_FN Scale(float top, const Temperature& temperature) : top_(top), temperature_(temperature) {}

  // The largest surviving logit.
  [[nodiscard]] TD_FN float top() const { return top_; }
  [[nodiscard]] TD_FN const Temperature& temperature() const { return temperature_; }
  [[nodiscard]] TD_FN Weigher weigher() const { return {top_, temperature_}; }

  TD_FN void apply_temperature(const Temperature& factor) { temperature_ = temperature_ * factor; }

  // The logit with the temperature applied. Where the top would overflow, it counts from the top.
  // Subtracting -0 turns a logit of -0 into 0, as a key does.
  [[nodiscard]] TD_FN float at_temperature(float logit) const {
    const double top = top_ < kInfinity ? top_ : 0;
    const double origin = fabs(top * temperature_.inverse()) > kLargest ? top : -0.0;
    const float scaled = saturate((logit - origin) * temperature_.inverse());
    return fabsf(logit) < kInfinity ? scaled : logit;
  }

  // total is the sum of the survivors' weights.
  [[nodiscard]] TD_FN Candidate describe(Key key, double total, double log_total) const {
    const float logit = logit_of(key);
    const Weigher weights = weigher();
    const float weight = weights.exponent(logit) > kLeastExponent ? weights.weight(logit) : 0;
    const double gap = double{logit == top_ ? 0 : logit} - (logit == top_ ? 0 : top_);
    return {id_of(key), at_temperature(logit), static_cast<float>(weight / total),
            saturate(gap * temperature_.inverse() - log_total)};
  }

 protected:
  float top_ = 0;
  Temperature temperature_;
};

}  // namespace tokendraw
