#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Keeps exactly the best k.
struct TopK {
  static constexpr Traits kTraits{"top_k", Effect::prefix_cut, Traits::kUsual};
  i32 k;

  static StageSpec describe() {
    return {.letter = 'k',
            .after = {"top_h", "min_p"},
            .section = "cuts",
            .settings = {{.name = "top_k",
                          .place = &Settings::top_k,
                          .help = "Keeps the best k. 0 or less is off",
                          .turns_on = true}}};
  }

  static std::optional<TopK> make(Builder& builder) {
    if (builder.settings.top_k <= 0) return {};
    return TopK{builder.settings.top_k};
  }

  [[nodiscard]] split::Cut as_cut() const { return {Stage::top_k, k}; }

  template <class Row>
  TD_FN void apply(Row& row, Step& /*step*/) const {
    row.keep_first(k);
  }
};

}  // namespace tokendraw
