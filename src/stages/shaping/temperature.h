#pragma once

#include "stages/cuts/top_k.h"
#include "stages/reductions.h"
#include "stages/stage.h"

namespace tokendraw {

// Divides the logits by a temperature.
struct FixedTemperature {
  static constexpr Traits kTraits{"temperature", Effect::reshape, Traits::kUsual};
  Temperature temperature;

  static StageSpec describe() {
    return {
        .aliases = {"temp"},
        .letter = 't',
        .after = {"xtc", "dry", "dry", "p_less", "top_n_sigma"},
        .section = "shaping",
        .settings = {
            {.name = "temperature",
             .place = &Settings::temperature,
             .help = "Divides the logits. 0 or less keeps only the best token",
             .aliases = {"temp"},
             .turns_on = true},
            {.name = "dynatemp_range",
             .place = &Settings::dynatemp_range,
             .help = "Uses `low + (high - low) * (H / ln n)^exponent` for n survivors, where `low` "
                     "is `max(0, temperature - range)` and `high` is `temperature + range`",
             .range = kNotNegative,
             .turns_on = true,
             .spoils_greedy = true},
            {.name = "dynatemp_exponent",
             .place = &Settings::dynatemp_exponent,
             .help = "The exponent of dynamic temperature",
             .range = kNotNegative,
             .aliases = {"temp_exponent"},
             .companion = "dynatemp_range"}}};
  }

  static std::optional<FixedTemperature> make(Builder& builder) {
    const Settings& s = builder.settings;
    if (s.temperature <= 0 || s.temperature == 1 || s.dynatemp_range > 0) return {};
    return FixedTemperature{Temperature(s.temperature)};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& /*step*/) const {
    row.apply_temperature(temperature);
  }
};

// A temperature between two ends, by the entropy's share of the most that it could be.
struct DynamicTemperature {
  static constexpr Traits kTraits{"temperature", Effect::reshape};
  double low;
  double high;
  float exponent;

  static std::optional<DynamicTemperature> make(Builder& builder) {
    const Settings& s = builder.settings;
    if (s.dynatemp_range <= 0) return {};
    return DynamicTemperature{greater(s.temperature - s.dynatemp_range, 0.0),
                              s.temperature + s.dynatemp_range, s.dynatemp_exponent};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& /*step*/) const {
    const i32 count = count_of(row);
    if (count == 1) return;
    const double share = row.reduce(EntropyReduction{row.weigher()}).bits() / log2_f64(count);
    const double at_zero = exponent == 0 ? 1 : 0;
    const double chosen =
        low + (high - low) * (share > 0 ? exp2_f64(exponent * log2_f64(share)) : at_zero);
    if (chosen > 0) {
      row.apply_temperature(Temperature(chosen));
    } else {
      row.keep_first(1);
    }
  }
};

// A temperature of 0 or less is a top_k of 1.
struct Greedy {
  static constexpr Traits kTraits{"temperature", Effect::reshape};

  static std::optional<TopK> make(Builder& builder) {
    if (builder.settings.temperature > 0 || builder.settings.dynatemp_range > 0) return {};
    return TopK{1};
  }
};

}  // namespace tokendraw
