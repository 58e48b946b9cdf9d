#pragma once

#include "stages/stage.h"
#include "stages/tallies.h"

namespace tokendraw {

// Divides the logits by a temperature, which may follow the entropy. 0 or less is greedy.
struct TemperatureStage {
  static constexpr Stage kStage = Stage::temperature;
  Temperature fixed;
  double value;
  float range;
  float exponent;

  static std::optional<TemperatureStage> make(Builder& builder) {
    const Settings& s = builder.settings;
    if (s.temperature == 1 && s.dynatemp_range <= 0) return {};
    return TemperatureStage{Temperature(s.temperature), s.temperature, s.dynatemp_range,
                            s.dynatemp_exponent};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& /*step*/) const {
    const double chosen = range > 0 ? by_entropy(row) : value;
    if (chosen <= 0) {
      row.keep_best();
    } else {
      row.heat(range > 0 ? Temperature(chosen) : fixed);
    }
  }

  template <class Row>
  TD_FN double by_entropy(Row& row) const {
    const i32 count = count_of(row);
    if (count == 1) return 1;
    const double share = row.tally(EntropyTally{row.weigher()}).bits() / log2_f64(count);
    const double low = greater(value - range, 0.0);
    const double at_zero = exponent == 0 ? 1 : 0;
    return low +
           (value + range - low) * (share > 0 ? exp2_f64(exponent * log2_f64(share)) : at_zero);
  }
};

}  // namespace tokendraw
