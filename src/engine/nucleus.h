// A top-p cut on a wide row that has been asked for but not yet found. A draw rarely needs it: a
// token's score does not depend on who else runs, so a winner that is inside the nucleus is the
// answer, and one that is outside rules out itself and everything after it.
#pragma once

#include "engine/select.h"
#include "stages/tallies.h"

namespace tokendraw {

struct Nucleus {
  float p = 0;
  Weigher weigher;
  Key floor = 0;   // of the tokens that p is a share of; 0 where no cut is waiting
  Key sure = 0;    // min_keep keeps this token and those before it
  Mass total = 0;  // 0 until it is known

  [[nodiscard]] TD_FN bool is_waiting() const { return floor != 0; }

  template <class Passes>
  TD_FN Mass target(Passes& passes) {
    if (total == 0) total = passes.sweep(floor, MassTally{weigher}).mass;
    return mass_to_reach(p, total);
  }

  // Whether the token survives the cut: exactly what finding the cut would say.
  template <class Passes>
  TD_FN bool holds(Passes& passes, Key key) {
    if (key >= sure) return true;
    const Lesser rest = groups_below(passes, logit_of(key));
    if (total == 0 && rest.count < static_cast<u32>(passes.source().n_groups() / 2)) {
      // Most groups rank above the token, so one pass finds the total as well.
      const Split split = passes.sweep(floor, Split{weigher, logit_of(key)});
      total = split.total;
      const Mass with_ties = split.above + (split.ties - 1) * weigher.mass(logit_of(key));
      if (with_ties < target(passes)) return true;
      if (split.above >= target(passes)) return false;
    }
    const Mass before = passes.sweep(key + 1, MassTally{weigher}).mass;
    const Mass least_total = before + weigher.mass(logit_of(key)) + rest.mass;
    return before < mass_to_reach(p, least_total) || before < target(passes);
  }

 private:
  struct Lesser {
    Mass mass = 0;
    u32 count = 0;
  };

  // The maxima of the groups that lie wholly below a logit: part of the mass after that token.
  template <class Passes>
  TD_FN Lesser groups_below(Passes& passes, float logit) const {
    auto& team = passes.team();
    const Lesser own = team.fold(
        passes.source().n_groups(), Lesser{},
        [=, maxima = passes.source().maxima, weigher = weigher, edge = logit_of(floor)](
            Lesser& sums, i32 g) {
          const float maximum = maxima[g];
          sums.mass += weigher.mass((maximum < logit) & (maximum > edge) ? maximum : -kInfinity);
          sums.count += maximum < logit ? 1 : 0;
        });
    return {team.sum(own.mass), static_cast<u32>(team.sum(own.count))};
  }

  struct Split {
    Weigher weigher;
    float at;
    Mass total = 0;
    Mass above = 0;
    u32 ties = 0;

    TD_FN void add(float logit) {
      const float weight = weigher.weight(logit);
      total += to_mass(weight);
      above += to_mass(logit > at ? weight : 0);
      ties += logit == at ? 1 : 0;
    }

    template <class Team>
    TD_FN void join(Team& team) {
      total = team.sum(total);
      above = team.sum(above);
      ties = static_cast<u32>(team.sum(ties));
    }
  };
};

}  // namespace tokendraw
