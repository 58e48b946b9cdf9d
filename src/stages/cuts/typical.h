#pragma once

#include "stages/reductions.h"
#include "stages/stage.h"

namespace tokendraw {

// Keeps the tokens whose surprise is nearest the entropy, until their probability reaches p.
struct Typical {
  static constexpr Traits kTraits{"typical_p", Effect::other_cut};
  float p;
  i32 min_keep;

  static StageSpec describe() {
    return {.aliases = {"typ_p", "typical", "typ"},
            .letter = 'y',
            .after = {"tail_free", "tail_free", "min_p", "tail_free", "top_p"},
            .section = "cuts",
            .settings = {{.name = "typical_p",
                          .place = &Settings::typical_p,
                          .help = "Keeps the tokens whose `-ln p` is nearest `H`, until their "
                                  "probability reaches it. It may remove the best",
                          .range = kFraction,
                          .aliases = {"typ_p", "typical"},
                          .turns_on = true,
                          .spoils_greedy = true}},
            .also_reads = {"min_keep"}};
  }

  static std::optional<Typical> make(Builder& builder) {
    if (builder.settings.typical_p >= 1) return {};
    return Typical{builder.settings.typical_p, builder.settings.min_keep};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    if constexpr (Row::kEstimates) {
      if (min_keep <= 1 && cuts_by_estimate(row, step.n_vocab)) return;
    }
    const EntropyReduction entropy = row.reduce(EntropyReduction{row.weigher()});
    const float surprise = saturate(entropy.mean_surprise() * kLn2 * row.temperature().value());
    row.keep_nearest(-surprise, p, entropy.mass, min_keep);
  }

 private:
  template <class Row>
  TD_FN bool cuts_by_estimate(Row& row, i32 n_vocab) const {
    if (!WeightEstimate<2>::serves(row.weigher())) return false;
    const auto [weigher, sums] = row.reduce(WeightEstimate<2>{row.weigher()});
    const double to_logits = kLn2 * row.temperature().value();
    const double mean = double{sums[1]} / sums[0];
    const double error = 2.1 * kEstimateError * mean + n_vocab * kMassUnit;
    return row.keep_nearest_if_proved({.offset = saturate(-mean * to_logits),
                                       .offset_error = error * to_logits,
                                       .total = sums[0]},
                                      p);
  }
};

}  // namespace tokendraw
