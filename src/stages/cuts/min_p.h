#pragma once

#include "stages/reductions.h"
#include "stages/stage.h"

namespace tokendraw {

// Keeps the tokens whose probability reaches p times the largest.
struct MinP {
  static constexpr Traits kTraits{"min_p", Effect::prefix_cut, Traits::kUsual};
  double log2_p;
  i32 min_keep;
  float p;

  static StageSpec describe() {
    return {.letter = 'm',
            .after = {"top_p", "top_h", "top_p", "top_p", "top_a"},
            .section = "cuts",
            .settings = {{.name = "min_p",
                          .place = &Settings::min_p,
                          .help = "Keeps `p >= min_p * max p`",
                          .range = kFraction,
                          .turns_on = true}},
            .also_reads = {"min_keep"}};
  }

  static std::optional<MinP> make(Builder& builder) {
    if (builder.settings.min_p <= 0) return {};
    return MinP{log2_f64(builder.settings.min_p), builder.settings.min_keep,
                builder.settings.min_p};
  }

  [[nodiscard]] split::Cut as_cut() const { return {Stage::min_p, greater(min_keep, 1), p}; }

  template <class Row>
  TD_FN void apply(Row& row, Step& /*step*/) const {
    keep_weights_from(row, log2_p, min_keep);
  }
};

}  // namespace tokendraw
