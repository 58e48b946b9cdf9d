#pragma once

#include "stages/reductions.h"
#include "stages/stage.h"

namespace tokendraw {

// Keeps the tokens whose probability reaches min(cutoff, sqrt(cutoff) * exp(-entropy)).
struct Eta {
  static constexpr Traits kTraits{"eta", Effect::prefix_cut};
  double log2_cutoff;
  i32 min_keep;

  static StageSpec describe() {
    return {.aliases = {"eta_cutoff"},
            .after = {"epsilon"},
            .section = "cuts",
            .settings = {{.name = "eta_cutoff",
                          .place = &Settings::eta_cutoff,
                          .help = "Keeps `p >= min(eta, sqrt(eta) * exp(-H))`",
                          .range = kFraction,
                          .turns_on = true}},
            .also_reads = {"min_keep"}};
  }

  static std::optional<Eta> make(Builder& builder) {
    if (builder.settings.eta_cutoff <= 0) return {};
    return Eta{log2_f64(builder.settings.eta_cutoff), builder.settings.min_keep};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& /*step*/) const {
    const EntropyReduction entropy = row.reduce(EntropyReduction{row.weigher()});
    const double log2_edge = lesser(log2_cutoff, log2_cutoff / 2 - entropy.bits());
    keep_weights_from(row, log2_edge + log2_f64(to_real(entropy.mass)), min_keep);
  }
};

}  // namespace tokendraw
