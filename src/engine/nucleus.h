// A top-p cut on a wide row that has been asked for but not yet found. A draw rarely needs it: see
// engine/routes/race_first.h.
#pragma once

#include "engine/best.h"
#include "engine/routes/race_first.h"
#include "stages/reductions.h"

namespace tokendraw {

struct Nucleus {
  float p = 0;
  Weigher weigher;
  Key floor = 0;        // of the tokens that p is a share of; 0 where no cut is waiting
  Key always_kept = 0;  // min_keep keeps this token and those before it
  Mass total = 0;       // 0 until it is known

  [[nodiscard]] TD_FN bool is_waiting() const { return floor != 0; }

  // Whether the token survives the cut: exactly what finding the cut would say. It tries the
  // cheapest proofs first.
  template <class Passes>
  TD_FN bool holds(Passes& passes, Key key) {
    if (key >= always_kept) return true;
    const float logit = logit_of(key);
    const Below rest = groups_below(passes, logit);
    const bool few_before = rest.count > static_cast<u32>(passes.source().n_groups() / 8 * 7);
    Mass before = 0;
    if (few_before) {
      before = mass_from(passes, key + 1);
      if (before < mass_to_reach(p, before + weigher.mass(logit) + rest.mass)) return true;
    }
    if (total == 0) {
      const RoughSplit split = passes.sweep(floor, RoughSplit{weigher, logit});
      const i32 n_vocab = passes.source().n_vocab;
      if (split.is_surely_within(p, n_vocab)) return true;
      if (split.is_surely_past(p, n_vocab)) return false;
    }
    if (!few_before) before = mass_from(passes, key + 1);
    return before < target(passes);
  }

  // Finds the cut, and returns the higher of it and `later`, a floor that was set since.
  template <class Passes>
  TD_FN Key cut(Passes& passes, float top, Key later) {
    const Mass reach = target(passes);
    const ByMass mass{weigher, total};
    Key key = later;
    if constexpr (kIsAlone<Passes>) {
      const Key* list = passes.list();
      const i32 size = list_best(passes, top, later, kLikelyBest);
      const i32 last = first_reaching(passes.team(), size, reach, [=](i32 i) {
                         return mass(logit_of(list[i]));
                       }).index;
      if (last < size) key = list[last];
      if (last == kLikelyBest)
        key = select(passes, later, ByRank{}, later, make_key(top, 0), mass, reach);
    } else {
      const float bound = bound_holding(mass, reach, passes.source().n_vocab);
      for (Key from = greater(later, floor_at(lesser(bound, top)));; from = later) {
        key = select(passes, from, ByRank{}, from, make_key(top, 0), mass, reach);
        if (key != from || from == later) break;
      }
    }
    return greater(later, lesser(key, always_kept));
  }

 private:
  template <class Passes>
  TD_FN Mass mass_from(Passes& passes, Key from) const {
    return outlined(passes, [from, empty = MassReduction{weigher}](Passes& same) {
      return same.sweep(from, empty).mass;
    });
  }

  template <class Passes>
  TD_FN Mass target(Passes& passes) {
    if (total == 0) total = mass_from(passes, floor);
    return mass_to_reach(p, total);
  }

  struct Below {
    Mass mass = 0;
    u32 count = 0;
  };

  // The maxima of the groups that lie wholly below a logit: a lower bound on the mass after it.
  template <class Passes>
  TD_FN Below groups_below(Passes& passes, float logit) const {
    auto& team = passes.team();
    const Below own = team.fold(
        passes.source().n_groups(), Below{},
        [=, row = passes.source(), weigher = weigher, edge = logit_of(floor)](Below& sums, i32 g) {
          const bool is_below = row.upper_bound(g) < logit;
          const float reached = row.lower_bound(g);
          sums.mass += weigher.mass(is_below & (reached > edge) ? reached : -kInfinity);
          sums.count += is_below ? 1 : 0;
        });
    return {team.sum(own.mass), static_cast<u32>(team.sum(own.count))};
  }

 public:
  // Rough weights of the tokens above a logit, at it and below it. docs/exactness.md derives the
  // error factor and the margin.
  struct RoughSplit {
    enum Side : std::uint8_t { kAbove, kTied, kBelow };

    Weigher weigher;
    float at;
    float sums[3] = {};

    TD_FN void add(float logit) {
      const float weight = weigher.rough_weight(logit);
      sums[kAbove] += logit > at ? weight : 0;
      sums[kTied] += logit == at ? weight : 0;
      sums[kBelow] += logit < at ? weight : 0;
    }

    template <class Team>
    TD_FN void join(Team& team) {
      TD_UNROLL
      for (float& sum : sums) {
        sum = static_cast<float>(team.sum(static_cast<u64>(sum * 0x1p36F))) * 0x1p-36F;
      }
    }

    // Even if the token is the last of its ties.
    [[nodiscard]] TD_FN bool is_surely_within(float share, i32 n_vocab) const {
      const float own = weigher.rough_weight(at);
      const float before = (sums[kAbove] + sums[kTied]) * error_factor(n_vocab) - own;
      return is_inside_nucleus(share, before, own + sums[kBelow], margin());
    }

    // Even if it is the first.
    [[nodiscard]] TD_FN bool is_surely_past(float share, i32 n_vocab) const {
      const float after = (sums[kTied] + sums[kBelow]) * error_factor(n_vocab);
      return is_outside_nucleus(share, sums[kAbove], after, margin());
    }

    // The most that the ratio of two sums can be off by, their own rounding included.
    TD_FN static float error_factor(i32 n_vocab) {
      return kRoughExp2Spread + 1e-4F + static_cast<float>(n_vocab) * 0x1p-28F;
    }

    // Covers kSlack, and the rounding of each exact mass.
    [[nodiscard]] TD_FN float margin() const {
      return 1e-5F * (sums[kAbove] + sums[kTied] + sums[kBelow]);
    }
  };
};

}  // namespace tokendraw
