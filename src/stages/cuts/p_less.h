#pragma once

#include "stages/reductions.h"
#include "stages/stage.h"

namespace tokendraw {

// Keeps the tokens whose probability reaches the sum of the squared probabilities.
struct PLess {
  static constexpr Traits kTraits{"p_less", Effect::prefix_cut};
  i32 min_keep;

  struct Squares {
    Weigher weigher;
    Mass mass = 0;
    Mass squares = 0;

    TD_FN void add(float logit) {
      const float weight = weigher.weight(logit);
      mass += to_mass(weight);
      squares += to_mass(double{weight} * weight);
    }

    template <class Team>
    TD_FN void join(Team& team) {
      mass = team.sum(mass);
      squares = team.sum(squares);
    }
  };

  static StageSpec describe() {
    return {.after = {"eta", "eta", "eta", "eta", "min_p"},
            .section = "cuts",
            .settings = {{.name = "p_less",
                          .place = &Settings::p_less,
                          .help = "Keeps `p >= sum of p^2`",
                          .turns_on = true}},
            .also_reads = {"min_keep"}};
  }

  static std::optional<PLess> make(Builder& builder) {
    if (!builder.settings.p_less) return {};
    return PLess{builder.settings.min_keep};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& /*step*/) const {
    const Squares sums = row.reduce(Squares{row.weigher()});
    keep_weights_from(row, log2_f64(to_real(sums.squares) / to_real(sums.mass)), min_keep);
  }
};

}  // namespace tokendraw
