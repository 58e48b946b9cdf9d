// The draw over a whole row, after at most a top_p and a min_p: what engine/race.h and
// engine/nucleus.h do, fused. It lists the few tokens whose score is within a reach, and the best
// of them that the cuts keep is the answer.
#pragma once

#include "cuda/finds.h"
#include "cuda/passes.h"
#include "cuda/rough_mass.h"

namespace tokendraw::cuda {

template <class Hw>
class QuickRace {
 public:
  // kNoToken where it gives up. With no masses from the read, it weighs the row itself.
  TD_FN static Token run(const RawRow& row, bool has_edits, const RoughMass* masses, i32 n_masses) {
    const float scale = Hw::shared().slot.quick.weighing_scale;
    const RoughMass all =
        n_masses > 0 ? total_of<Hw>(masses, n_masses, scale) : weigh(row, has_edits);
    return QuickRace(row, has_edits, all).winner();
  }

 private:
  using Pass = Finds<Hw>;
  using Warp = WarpTeam<Hw>;

  static constexpr float kFirstEntrants = 5;  // expected; there are none once in 150 draws
  static constexpr i32 kMostRounds = 8;

  struct Entrant {
    u64 ticket;
    Key key;
  };

  TD_FN QuickRace(const RawRow& row, bool has_edits, RoughMass all)
      : row_(row), has_edits_(has_edits), all_(all) {}

  TD_FN static Entrant* entrants() { return reinterpret_cast<Entrant*>(Hw::shared().list); }
  [[nodiscard]] TD_FN i32 n_groups() const { return group_of(row_.n_vocab + kGroupSize - 1); }

  [[nodiscard]] TD_FN Token winner() const {
    if (!(all_.top < kInfinity && all_.sum > 0.5F)) return kNoToken;
    const QuickPlan& plan = Hw::shared().slot.quick;
    const auto& min_p = plan.top_p.is_on ? plan.late_min_p : plan.early_min_p;
    const float least = min_p.is_on ? QuickPlan::least_logit(min_p, all_.top) : -kLargest;
    return least <= all_.top ? winner_from(floor_at(least)) : kNoToken;
  }

  // Every warp holds the entrants, one to a lane, and comes to the same verdicts.
  [[nodiscard]] TD_FN Token winner_from(Key floor) const {
    const i32 lane = Hw::thread() & (kWarpSize - 1);
    float reach = kFirstEntrants / all_.sum;
    TD_NO_UNROLL
    for (i32 round = 0; round < kMostRounds; ++round, reach *= 4) {
      const i32 count = enter(floor, reach);
      if (count > kWarpSize) break;
      const Entrant own = lane < count ? entrants()[lane] : Entrant{};
      while (const u64 best = Warp::max(own.key >= floor ? own.ticket : 0)) {
        const Key winner = Warp::max(own.ticket == best ? own.key : 0);
        const float margin = margin_of(winner);
        if (margin > kRoughShareError) return id_of(winner);
        if (!(margin < -kRoughShareError)) return kNoToken;
        floor = winner + 1;
      }
    }
    return kNoToken;
  }

  // Lists the tokens that the floor admits and whose score is within reach. Returns how many they
  // are, or more than a warp's size where they cannot be listed.
  [[nodiscard]] TD_FN i32 enter(Key floor, float reach) const {
    Shared& shared = Hw::shared();
    const Noise noise = shared.step.noise;
    const Weigher weigher(all_.top, shared.slot.quick.temperature);
    const float least_mark = least_mark_within(reach);
    const float per_exponent = rough_quotient(1, shared.slot.quick.temperature.scale());
    float* bounds = shared.source.marks;
    Pass::restart();
    BlockTeam<Hw>::each(ceil_div(n_groups(), i32{Pass::kRun}), [&](i32 run) {
      static_assert(2 * Pass::kRun == Noise::kGroupsPerBlock);
      const Block128 bits = noise.leading_block(run >> 1);
      const u64 leading = run % 2 == 0 ? u64{bits.b} << 32 | bits.a : u64{bits.d} << 32 | bits.c;
      const i32 first = run * Pass::kRun;
      bool opens[Pass::kRun];
      TD_UNROLL
      for (i32 j = 0; j < Pass::kRun; ++j) {
        const float least_noise =
            Noise::least_bound(static_cast<u32>(leading >> (16 * j)) & 0xFFFF);
        const float bound = greater(
            logit_of(floor), all_.top + (least_mark + rough_log2(least_noise)) * per_exponent);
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
      const Find find = Pass::at(i);
      const Entrant own{ticket(noise.token(find.id), weigher.weight(find.logit), find.id),
                        make_key(find.logit, find.id)};
      if (score_of(own.ticket) > reach || own.key < floor) return;
      if (const u32 at = Hw::fetch_add(&shared.head.n_entrants, 1); at < kWarpSize)
        entrants()[at] = own;
    });
    Hw::barrier();
    return static_cast<i32>(shared.head.n_entrants);
  }

  // At least how far inside the nucleus a token is, as a share of the mass; negative outside.
  [[nodiscard]] TD_FN float margin_of(Key key) const {
    const QuickPlan& plan = Hw::shared().slot.quick;
    if (!plan.top_p.is_on) return 1;
    const float p = plan.top_p.stage.p;
    const float if_last =
        p - 1 + close_weight(logit_of(key), all_.top, plan.weighing_scale) / all_.sum;
    if (if_last > kRoughShareError) return if_last;
    const float before = mass_from(key + 1);
    return before == 0 ? 1 : p - before / all_.sum;
  }

  TD_OUTLINE static RoughMass weigh(RawRow row, bool has_edits) {
    const float top = Passes<Hw>::largest_maximum();
    if (!(fabsf(top) < kInfinity)) return {};
    const QuickRace race(row, has_edits, {top, 0});
    return {top,
            Hw::shared().slot.quick.top_p.is_on ? race.mass_from(kAnyLive) : race.guessed_mass()};
  }

  // Good enough to choose a reach: twice what the groups' maxima weigh.
  [[nodiscard]] TD_FN float guessed_mass() const {
    const float scale = Hw::shared().slot.quick.weighing_scale;
    return 2 * block_sum(BlockTeam<Hw>::fold(n_groups(), 0.0F, [&](float& sum, i32 group) {
             sum += close_weight(Pass::maxima()[group], all_.top, scale);
           }));
  }

  TD_FN static float block_sum(float own) {
    constexpr float kUnit = 0x1p36F;
    return static_cast<float>(BlockTeam<Hw>::sum(static_cast<u64>(own * kUnit))) / kUnit;
  }

  // NaN where too many groups would have to be opened.
  [[nodiscard]] TD_FN float mass_from(Key floor) const {
    const float scale = Hw::shared().slot.quick.weighing_scale;
    Pass::restart();
    Pass::open_from(logit_of(floor), n_groups());
    if (Pass::n_open() > kOpenCapacity) return kUnknownMaximum;
    float sum = 0;
    Pass::each_octet(row_, has_edits_, [&](i32 index, Octet octet) {
      apply_floor(octet, index, floor);
      sum += close_weight(octet, all_.top, scale);
    });
    return block_sum(sum);
  }

  RawRow row_;
  bool has_edits_;
  RoughMass all_;
};

}  // namespace tokendraw::cuda
