// The race route on a GPU; engine/routes/race_first.h explains it. One pass lists the few tokens
// whose score is within a reach, and serves all the races that the proofs may need.
#pragma once

#include "backend/cuda/passes/passes.h"
#include "backend/cuda/passes/rough_mass.h"
#include "backend/cuda/passes/token_list.h"

namespace tokendraw::cuda {

template <class Hw>
class FusedRace {
 public:
  // Both return kNoToken where they give up. This one takes the masses that the read left.
  TD_FN static Token run(const RoughMass* masses, i32 n_masses) {
    const Shared& shared = Hw::shared();
    const RoughMass all = total_of<Hw>(masses, n_masses, shared.slot.plan.weighing_scale);
    return FusedRace(RawRow::of(shared.source), false, all).winner();
  }

  TD_FN static Token weigh_and_run() {
    const Source& source = Hw::shared().source;
    const float top = Passes<Hw>::largest_maximum();
    if (!(fabsf(top) < kInfinity)) return kNoToken;
    FusedRace race(RawRow::of(source), source.has_edits, {top, 0});
    race.all_.sum =
        Hw::shared().slot.plan.top_p.is_on ? race.mass_from(kAnyLive) : race.guessed_mass();
    return race.winner();
  }

 private:
  using Pass = TokenList<Hw>;
  using Warp = WarpTeam<Hw>;

  static constexpr float kExpectedScored =
      5;  // in the first round; there are none once in 150 draws
  static constexpr i32 kMostRounds = 8;

  struct ScoredToken {
    u64 score_key;
    Key key;
  };

  TD_FN FusedRace(const RawRow& row, bool has_edits, RoughMass all)
      : row_(row), has_edits_(has_edits), all_(all) {}

  TD_FN static ScoredToken* scored() { return reinterpret_cast<ScoredToken*>(Hw::shared().list); }
  [[nodiscard]] TD_FN i32 n_groups() const { return group_of(row_.n_vocab + kGroupSize - 1); }

  [[nodiscard]] TD_FN Token winner() const {
    if (!(all_.top < kInfinity && all_.sum > 0.5F)) return kNoToken;
    const StepPlan& plan = Hw::shared().slot.plan;
    const auto& min_p = plan.top_p.is_on ? plan.late_min_p : plan.early_min_p;
    const float least = min_p.is_on ? StepPlan::least_logit(min_p, all_.top) : -kLargest;
    return least <= all_.top ? winner_from(floor_at(least)) : kNoToken;
  }

  // Every warp holds the scored tokens, one to a lane, and comes to the same verdicts.
  [[nodiscard]] TD_FN Token winner_from(Key floor) const {
    const i32 lane = Hw::thread() & (kWarpSize - 1);
    float reach = kExpectedScored / all_.sum / 4;
    i32 round = 0;
    ScoredToken own{};
    const auto run_race = [&](Key from) -> Key {
      TD_NO_UNROLL
      for (;;) {
        const u64 best = Warp::max(own.key >= from ? own.score_key : 0);
        if (best != 0) return Warp::max(own.score_key == best ? own.key : 0);
        if (round++ == kMostRounds) return 0;
        const i32 count = list_within_reach(from, reach *= 4);
        if (count > kWarpSize) return 0;
        own = lane < count ? scored()[lane] : ScoredToken{};
      }
    };
    const Key winner = race_first(floor, run_race, [&](Key key) { return prove(key); });
    return winner != 0 ? id_of(winner) : Token{kNoToken};
  }

  // Lists the tokens that the floor admits and whose score is within reach. Returns how many they
  // are, or more than a warp's size where they cannot be listed.
  [[nodiscard]] TD_FN i32 list_within_reach(Key floor, float reach) const {
    Shared& shared = Hw::shared();
    const Noise noise = shared.step.noise;
    const Weigher weigher(all_.top, shared.slot.plan.temperature);
    const float least_gumbel = least_gumbel_within(reach);
    const float per_exponent = rough_quotient(1, shared.slot.plan.temperature.scale());
    float* bounds = shared.source.gumbel_bounds;
    Pass::restart();
    BlockTeam<Hw>::each(ceil_div(n_groups(), i32{Pass::kChunk}), [&](i32 chunk) {
      static_assert(2 * Pass::kChunk == Noise::kGroupsPerBlock);
      const Block128 bits = noise.leading_block(chunk >> 1);
      const u64 leading = chunk % 2 == 0 ? u64{bits.b} << 32 | bits.a : u64{bits.d} << 32 | bits.c;
      const i32 first = chunk * Pass::kChunk;
      bool opens[Pass::kChunk];
      TD_UNROLL
      for (i32 j = 0; j < Pass::kChunk; ++j) {
        const float least_noise =
            Noise::least_bound(static_cast<u32>(leading >> (16 * j)) & 0xFFFF);
        const float bound = greater(
            logit_of(floor), all_.top + (least_gumbel + rough_log2(least_noise)) * per_exponent);
        bounds[first + j] = bound;
        opens[j] = (first + j < n_groups()) & (Pass::maxima()[first + j] >= bound);
      }
      Pass::open(first, 1, [&](i32 j) { return opens[j]; });
    });
    Hw::barrier();
    if (Pass::n_open() > kOpenCapacity) return kMaxVocabulary;
    Pass::collect(row_, has_edits_, [=](i32 group) { return bounds[group]; });
    if (Pass::count() > Pass::kCapacity) return kMaxVocabulary;

    BlockTeam<Hw>::each(Pass::count(), [&](i32 i) {
      const ListedToken find = Pass::at(i);
      const ScoredToken own{score_key(noise.token(find.id), weigher.weight(find.logit), find.id),
                            make_key(find.logit, find.id)};
      if (score_of(own.score_key) > reach || own.key < floor) return;
      if (const u32 at = Hw::fetch_add(&shared.route_state.n_scored, 1); at < kWarpSize)
        scored()[at] = own;
    });
    Hw::barrier();
    return static_cast<i32>(shared.route_state.n_scored);
  }

  [[nodiscard]] TD_FN Proof prove(Key key) const {
    const StepPlan& plan = Hw::shared().slot.plan;
    if (!plan.top_p.is_on) return Proof::inside;
    const float p = plan.top_p.stage.p;
    const float margin = kRoughShareError * all_.sum;
    // A heavy token is inside even if it ranks last, which needs no pass to see.
    const float own = rough_weight(logit_of(key), all_.top, plan.weighing_scale);
    if (is_inside_nucleus(p, all_.sum - own, own, margin)) return Proof::inside;
    const float before = mass_from(key + 1);
    if (before == 0 || is_inside_nucleus(p, before, all_.sum - before, margin))
      return Proof::inside;
    return is_outside_nucleus(p, before, all_.sum - before, margin) ? Proof::outside : Proof::none;
  }

  // Good enough to choose a reach: twice what the groups' maxima weigh.
  [[nodiscard]] TD_FN float guessed_mass() const {
    const float scale = Hw::shared().slot.plan.weighing_scale;
    return 2 * block_sum(BlockTeam<Hw>::fold(n_groups(), 0.0F, [&](float& sum, i32 group) {
             sum += rough_weight(Pass::maxima()[group], all_.top, scale);
           }));
  }

  TD_FN static float block_sum(float own) {
    BlockTeam<Hw> team;
    return rough_sum(team, own);
  }

  // NaN where too many groups would have to be opened.
  [[nodiscard]] TD_FN float mass_from(Key floor) const {
    const float scale = Hw::shared().slot.plan.weighing_scale;
    Pass::restart();
    Pass::open_from(logit_of(floor), n_groups());
    if (Pass::n_open() > kOpenCapacity) return kUnknownMaximum;
    const Shared& shared = Hw::shared();
    if (shared.route.has_crew && Pass::n_open() > shared.shape.most_groups_alone) {
      const Sweep<RoughWeightReduction> sweep{floor, {all_.top, scale}};
      return Crew<Hw>::lead(sweep, shared.shape.n_blocks).sum;
    }
    float sum = 0;
    Pass::each_octet(row_, has_edits_, [&](i32 index, Octet octet) {
      apply_floor(octet, index, floor);
      sum += rough_weight(octet, all_.top, scale);
    });
    return block_sum(sum);
  }

  RawRow row_;
  bool has_edits_;
  RoughMass all_;
};

}  // namespace tokendraw::cuda
