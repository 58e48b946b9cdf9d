// Draws from a wide row by a race: the token with the least score, noise / weight, wins. A group's
// least noise and largest logit bound all its scores, so a round opens only the groups that could
// score within some reach. docs/exactness.md shows that no winner is missed.
#pragma once

#include "engine/source.h"

namespace tokendraw {

// log2(weight / noise) is the token's Gumbel-perturbed logit, in bits. No token scores within reach
// unless that, worked out with rough_log2, is at least this.
TD_FN float least_gumbel_within(float reach) {
  constexpr float kRounding = 0.01F;
  return -(rough_log2(reach) + kRoughLog2Error + kRounding);
}

template <class Passes>
class Race {
 public:
  // Gives each group an upper bound on log2(weight / noise) of its tokens.
  TD_FN Race(Passes& passes, const Noise& noise, const Weigher& weigher, Key floor)
      : passes_(passes), noise_(noise), weigher_(weigher) {
    constexpr float kUnit = 0x1p14F;
    auto& team = passes.team();
    float* gumbel_bounds = passes.source().gumbel_bounds;
    const float* maxima = passes.source().maxima;
    const i32 n_groups = passes.source().n_groups();
    team.each(ceil_div(n_groups, i32{Noise::kGroupsPerBlock}), [=](i32 block) {
      const Block128 bits = noise.leading_block(block);
      const auto spread = [out = gumbel_bounds + i64{block} * Noise::kGroupsPerBlock](i32 at,
                                                                                      u32 word) {
        out[at] = Noise::least_bound(word & 0xFFFF);
        out[at + 1] = Noise::least_bound(word >> 16);
      };
      spread(0, bits.a);
      spread(2, bits.b);
      spread(4, bits.c);
      spread(6, bits.d);
    });
    team.sync();
    const u32 rough_total = team.fold(n_groups, 0U, [=](u32& sum, i32 g) {
      const float weight = weigher.rough_weight(maxima[g]);
      const bool live = admits(floor, maxima[g], g * kGroupSize);
      const float gumbel = weigher.exponent(maxima[g]) - rough_log2(gumbel_bounds[g]);
      gumbel_bounds[g] = live ? gumbel : -kInfinity;
      sum += static_cast<u32>(static_cast<i32>(live ? weight * kUnit : 0));
    });
    first_reach_ = 0.5F * kUnit / static_cast<float>(team.sum(rough_total));
  }

  // The winner among the tokens that `floor` admits; it may be higher than the constructor's.
  TD_FN Token run(Key floor) {
    // A round finds every score up to its reach. The first opens at most about 32 groups.
    for (float reach = first_reach_;;) {
      const u64 best = round(floor, reach);
      if (best != 0 && score_of(best) <= reach) return token_of(best);
      reach = best != 0 ? lesser(score_of(best), reach * 8) : reach * 8;
    }
  }

  // Calls body(id, its score_key) for every token within reach, and for some others. The key is 0
  // where the floor does not admit the token.
  template <class Body>
  TD_FN void each_within(Key floor, float reach, Body body) {
    const Source& source = passes_.source();
    const float least_gumbel = least_gumbel_within(reach);
    passes_.visit(
        {source.gumbel_bounds, floor_at(least_gumbel)},
        WithinReach{source.maxima, source.gumbel_bounds, weigher_, least_gumbel, logit_of(floor)},
        [floor, weigher = weigher_, noise = noise_](Token id, float logit) {
          const u64 own =
              score_key(noise.token(id, noise.group(group_of(id))), weigher.weight(logit), id);
          return admits(floor, logit, id) ? own : 0;
        },
        [&body](Token id, u64 own) {
          body(id, own);
          return true;
        });
  }

 private:
  // In each group, the logits that would score within reach if they had the group's least noise.
  struct WithinReach {
    const float* maxima;
    const float* gumbel_bounds;
    Weigher weigher;
    float least_gumbel;
    float least_logit;

    [[nodiscard]] TD_FN LogitRange in(i32 group) const {
      const float exponent =
          weigher.exponent(maxima[group]) - (gumbel_bounds[group] - least_gumbel);
      return {greater(least_logit, weigher.logit_at(exponent))};
    }
  };

  TD_FN u64 round(Key floor, float reach) {
    u64 best = 0;
    each_within(floor, reach, [&best](Token, u64 own) { best = greater(best, own); });
    return passes_.team().max(best);
  }

  Passes& passes_;
  Noise noise_;
  Weigher weigher_;
  float first_reach_;
};

}  // namespace tokendraw
