#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Keeps the shortest prefix whose probability reaches p.
struct TopP {
  static constexpr Traits kTraits{"top_p", Effect::prefix_cut, Traits::kUsual};
  float p;
  i32 min_keep;

  static StageSpec describe() {
    return {
        .aliases = {"nucleus"},
        .letter = 'p',
        .after = {"typical_p", "typical_p", "tail_free", "typical_p", "top_k"},
        .section = "cuts",
        .settings = {{.name = "top_p",
                      .place = &Settings::top_p,
                      .help =
                          "Keeps the shortest prefix of the ranking whose probability reaches it",
                      .range = kFraction,
                      .turns_on = true}},
        .also_reads = {"min_keep"}};
  }

  static std::optional<TopP> make(Builder& builder) {
    if (builder.settings.top_p >= 1) return {};
    return TopP{builder.settings.top_p, builder.settings.min_keep};
  }

  [[nodiscard]] split::Cut as_cut() const { return {Stage::top_p, greater(min_keep, 1), p}; }

  template <class Row>
  TD_FN void apply(Row& row, Step& /*step*/) const {
    row.keep_mass(p, min_keep);
  }
};

}  // namespace tokendraw
