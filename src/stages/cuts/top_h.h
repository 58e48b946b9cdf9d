#pragma once

#include "stages/reductions.h"
#include "stages/stage.h"

namespace tokendraw {

// Keeps the longest prefix whose entropy terms stay within a share of the entropy. As in
// transformers, both are taken over the best 100 tokens, renormalised.
struct TopH {
  static constexpr Traits kTraits{"top_h", Effect::prefix_cut};
  static constexpr i32 kConsidered = 100;
  float share;
  i32 min_keep;

  static StageSpec describe() {
    return {.after = {"top_n_sigma", "top_n_sigma", "top_n_sigma", "penalties", "smoothing"},
            .section = "cuts",
            .settings = {{.name = "top_h",
                          .place = &Settings::top_h,
                          .help = "Keeps, of the best 100, renormalised, the longest prefix whose "
                                  "`-p ln p` add up to at most this share of their entropy",
                          .range = kFraction,
                          .turns_on = true}},
            .also_reads = {"min_keep"}};
  }

  static std::optional<TopH> make(Builder& builder) {
    if (builder.settings.top_h <= 0) return {};
    return TopH{builder.settings.top_h, builder.settings.min_keep};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& /*step*/) const {
    const auto [keys, size] = row.best(kConsidered);
    const Weigher weigher = row.weigher();
    const auto mass = [=, keys = keys](i32 i) { return weigher.mass(logit_of(keys[i])); };
    const double log2_total = log2_f64(to_real(sum_over(row.team(), size, mass)));
    const auto term = [=, keys = keys](i32 i) {
      const float logit = logit_of(keys[i]);
      return to_mass(weigher.weight(logit) * (log2_total - weigher.exponent(logit)) / 8);
    };
    const Mass entropy = sum_over(row.team(), size, term);
    const Mass exceeded = mass_to_reach(share * (1 + 2 * kSlack), entropy);
    // Where the top has all the mass, the next token's term, too small to count, is the entropy.
    const bool certain = entropy == 0 && share < 1;
    const i32 within = certain ? 1 : first_reaching(row.team(), size, exceeded, term).index;
    row.keep_first(greater(within, greater(min_keep, 1)));
  }
};

}  // namespace tokendraw
