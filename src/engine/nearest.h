// The cut that keeps the tokens nearest a logit, as typical-p makes it, on a wide row.
#pragma once

#include "engine/best.h"
#include "stages/reductions.h"

namespace tokendraw {

// As select, with the tokens ranked by their distance from a logit.
template <class Passes, class Amount>
TD_FN Key nearest_reaching(Passes& passes, Key floor, ByDistance ranking, Amount amount,
                           u64 target) {
  const Key nearest = ByDistance::nearest();
  // It first looks among the best tokens alone. If the logits that it keeps there all lie above
  // their bound, no other token is nearer, and the answer holds for the whole row.
  Key low = kAnyLive;
  constexpr i32 kLast = kIsAlone<Passes> ? kShortLimit : kLikelyBest;
  TD_NO_UNROLL
  for (i32 count = kLikelyBest;; count *= 4) {
    float bound = -kLargest;
    if (count <= kLast) {
      if constexpr (kIsAlone<Passes> || !std::is_same_v<Amount, ByMass>) {
        bound = passes.bound_for(count);
      } else {
        bound = bound_holding(amount, target, passes.source().n_vocab);
      }
      if (!(bound < ranking.top + ranking.offset)) continue;
    }
    const Key from = greater(floor, floor_at(bound));
    const Key cut = select(passes, from, ranking, low, nearest, amount, target);
    if (from == floor || ranking.range(cut, nearest).low >= bound) return cut;
    low = cut;  // more tokens can only reach the target sooner
  }
}

// Estimates of the centre's distance from the top, and of the total weight to kEstimateError.
struct NearestEstimate {
  float offset;
  double offset_error;
  double total;
};

// Whether the token at `index` of a list, sorted by distance from an estimated centre, has the same
// tokens before it when the centre is the exact one.
inline bool keeps_its_place(const Source& source, std::span<const Key> list, i32 index,
                            ByDistance ranking, double rounding, double error) {
  const auto is_above = [&](i32 i) {
    return source.logit(id_of(list[i])) - ranking.top > ranking.offset;
  };
  if (-logit_of(list[index]) <= error + rounding) return false;
  for (const i32 way : {-1, 1}) {
    for (i32 i = index + way; i >= 0 && i < static_cast<i32>(list.size()); i += way) {
      const double apart = fabs(double{logit_of(list[i])} - logit_of(list[index]));
      if (apart > 2 * error + rounding) break;
      // Moving the centre keeps the order of the tokens on one side of it.
      if (apart <= rounding || is_above(i) != is_above(index) ||
          -logit_of(list[i]) <= error + rounding)
        return false;
    }
  }
  return true;
}

// For a team of one. The key of the last token that the cut keeps, by the estimated centre, if the
// exact centre and total must keep the same tokens. No other token is as far away. Else 0.
template <class Passes>
Key nearest_by_estimate(Passes& passes, Key floor, const Weigher& weigher, NearestEstimate estimate,
                        float p) {
  const ByDistance ranking{weigher.top(), estimate.offset};
  const auto target = [&](double error) {
    return mass_to_reach(p, static_cast<Mass>(estimate.total * (1 + error) / kMassUnit));
  };
  // The cut usually keeps a few times as many tokens as the perplexity.
  const double likely = 8 * estimate.total * exp2_f64(-double{ranking.offset} * weigher.scale());
  if (likely > 8 * kShortLimit) return 0;
  Key* list = passes.list();
  for (auto count = static_cast<i32>(greater(likely, 32.0));; count *= 4) {
    const Key from = greater(floor, floor_at(passes.bound_for(lesser(count, i32{kShortLimit}))));
    const i32 size =
        gather(passes, from, ranking, kAnyLive, ByDistance::nearest(), list, kListCapacity);
    if (size > kListCapacity) break;
    passes.team().sort(list, size);
    const auto reach = [&](Mass mass) {
      return first_reaching(passes.team(), size, mass, [&](i32 i) {
        return weigher.mass(passes.source().logit(id_of(list[i])));
      });
    };
    Reached cut = reach(target(kEstimateError));
    if (cut.index < size && cut.before >= target(-kEstimateError))
      cut = reach(mass_to_reach(p, passes.sweep(floor, MassReduction{weigher}).mass));
    if (cut.index < size) {
      const double distance = -logit_of(list[cut.index]);
      const double error = estimate.offset_error;
      const double rounding = 0x1p-20 * (distance + error + fabsf(ranking.offset)) + 0x1p-120;
      // No token that is left out of the list may come near the cut.
      const double lowest =
          double{ranking.top} + ranking.offset - distance - 2 * (error + rounding);
      if (from == floor || lowest > logit_of(from)) {
        const bool is_proved =
            distance < 1e30 && keeps_its_place(passes.source(), std::span(list, size), cut.index,
                                               ranking, rounding, error);
        return is_proved ? list[cut.index] : 0;
      }
    }
    if (from == floor || count >= kShortLimit) break;
  }
  return 0;
}

}  // namespace tokendraw
