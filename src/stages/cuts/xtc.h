#pragma once

#include "stages/reductions.h"
#include "stages/stage.h"

namespace tokendraw {

// On a coin's throw, removes all but the last of the tokens whose probability reaches a threshold.
struct Xtc {
  static constexpr Traits kTraits{"xtc", Effect::other_cut};
  float probability;
  float threshold;
  i32 min_keep;
  Slice spared;
  i32 coin;

  static StageSpec describe() {
    return {
        .letter = 'x',
        .after = {"p_less", "p_less", "p_less", "top_n_sigma"},
        .section = "cuts",
        .settings =
            {{.name = "xtc_probability",
              .place = &Settings::xtc_probability,
              .help = "The chance that XTC removes all but the last of the tokens whose `p` "
                      "reaches the threshold. It does not where fewer than `min_keep` would stay",
              .range = kFraction,
              .turns_on = true,
              .spoils_greedy = true},
             {.name = "xtc_threshold",
              .place = &Settings::xtc_threshold,
              .help = "XTC's threshold. Above 0.5 is off",
              .range = kFraction},
             {.name = "xtc_protected_tokens",
              .place = &Settings::xtc_protected_tokens,
              .help = "Tokens that XTC never removes",
              .aliases = {"xtc_special_tokens"}}},
        .also_reads = {"min_keep"},
        .requirement = "XTC needs an xtc_probability above 0, and an xtc_threshold of 0.5 or less"};
  }

  static std::optional<Xtc> make(Builder& builder) {
    const Settings& s = builder.settings;
    if (s.xtc_probability <= 0 || s.xtc_threshold > 0.5F) return {};
    return Xtc{s.xtc_probability, s.xtc_threshold, s.min_keep,
               builder.store_set(s.xtc_protected_tokens), kXtcCoin + builder.n_coins++};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    if (step.noise.coin(coin) >= probability) return;
    const float edge =
        threshold > 0 ? logit_reaching(row, log2_f64(threshold * total_weight(row))) : -kLargest;
    if (is_nan(edge)) return;  // kUnreachable
    const i32 n_above = row.count_from(floor_at(edge), AnyToken());
    if (n_above < 2) return;
    const Key first_removed = row.key_at(n_above) + 1;
    const auto removable = [step, set = spared](Token id) { return !step.holds(set, id); };
    if (min_keep > 1 && count_of(row) - row.count_from(first_removed, removable) < min_keep) return;
    row.rewrite(first_removed, [=](Token id, float logit) {
      return admits(first_removed, logit, id) && removable(id) ? -kInfinity : logit;
    });
  }
};

}  // namespace tokendraw
