#pragma once

#include "stages/reductions.h"
#include "stages/stage.h"

namespace tokendraw {

// Keeps the tokens whose probability reaches the cutoff.
struct Epsilon {
  static constexpr Traits kTraits{"epsilon", Effect::prefix_cut};
  float cutoff;
  i32 min_keep;

  static StageSpec describe() {
    return {.aliases = {"epsilon_cutoff"},
            .after = {"top_a", "top_a", "top_a", "min_p", "typical_p"},
            .section = "cuts",
            .settings = {{.name = "epsilon_cutoff",
                          .place = &Settings::epsilon_cutoff,
                          .help = "Keeps `p >= epsilon`",
                          .range = kFraction,
                          .turns_on = true}},
            .also_reads = {"min_keep"}};
  }

  static std::optional<Epsilon> make(Builder& builder) {
    if (builder.settings.epsilon_cutoff <= 0) return {};
    return Epsilon{builder.settings.epsilon_cutoff, builder.settings.min_keep};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& /*step*/) const {
    keep_weights_from(row, log2_f64(cutoff * total_weight(row)), min_keep);
  }
};

}  // namespace tokendraw
