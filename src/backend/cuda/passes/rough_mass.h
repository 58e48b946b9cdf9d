// A row's total weight, roughly, from the same read that finds its maxima. It only ever proves that
// exact arithmetic is not needed.
#pragma once

#include "backend/cuda/block/team.h"
#include "backend/cuda/passes/octet.h"

namespace tokendraw::cuda {

// Bounds the error of one rough mass as a share of another; docs/exactness.md derives it. It needs
// a thread to add up at most 256 octets, which holds for any row whose groups fit in shared memory.
inline constexpr float kRoughShareError = 3e-4F;

// exp2((logit - top) * scale), for a finite top that no logit is above.
TD_FN float rough_weight(float logit, float top, float scale) {
  float power = (logit - top) * scale;
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
  return power;
#else
  return exp2f(power);
#endif
}

TD_FN float rough_weight(const Octet& octet, float top, float scale) {
  float sums[2] = {};
  TD_UNROLL
  for (i32 i = 0; i < kOctet; ++i) sums[i % 2] += rough_weight(octet.logits[i], top, scale);
  return sums[0] + sums[1];
}

// The sum over a block or a warp, in units that a whole row's weights cannot overflow.
template <class Team>
TD_FN float rough_sum(Team& team, float own) {
  constexpr float kUnit = 0x1p36F;
  return static_cast<float>(team.sum(static_cast<u64>(own * kUnit))) / kUnit;
}

struct RoughWeightReduction {
  float top;
  float scale;
  float sum = 0;

  TD_FN void add(float logit) { sum += rough_weight(logit, top, scale); }

  template <class Team>
  TD_FN void join(Team& team) {
    sum = rough_sum(team, sum);
  }
};

// Counts the mass from `top`, if that is higher than its own.
TD_FN void raise_top(RoughMass& mass, float top, float scale) {
  const float higher = max_or_nan(mass.top, top);
  mass = {higher, mass.sum * rough_weight(mass.top, higher, scale)};
}

// The mass of the whole warp.
template <class Hw>
TD_FN RoughMass warp_total(RoughMass mass, float scale) {
  raise_top(mass, from_sortable(Hw::warp_max(is_nan(mass.top) ? ~0U : sortable(mass.top))), scale);
  TD_UNROLL
  for (i32 lanes = 1; lanes < kWarpSize; lanes *= 2) mass.sum += shuffled<Hw>(mass.sum, lanes);
  return mass;
}

// Every warp works the total out for itself.
template <class Hw>
TD_FN RoughMass total_of(const RoughMass* masses, i32 count, float scale) {
  constexpr i32 kEach = kMostBlocksPerRow * Hw::kThreads / kWarpSize / kWarpSize;
  RoughMass own[kEach];
  RoughMass total;
  TD_UNROLL
  for (i32 j = 0; j < kEach; ++j) {
    const i32 index = (Hw::thread() & (kWarpSize - 1)) + j * kWarpSize;
    if (index < count) own[j] = masses[index];
    total.top = max_or_nan(total.top, own[j].top);
  }
  TD_UNROLL
  for (const RoughMass& mass : own)
    total.sum += mass.sum * rough_weight(mass.top, total.top, scale);
  return warp_total<Hw>(total, scale);
}

// Does what scan() does for the groups [begin, end), and leaves a mass for each warp.
template <class Hw>
TD_FN void scan_and_weigh(const RawRow& row, i32 begin, i32 end, float scale, float* maxima,
                          RoughMass* masses) {
  constexpr i32 kInFlight = 2;
  constexpr i32 kAhead = 128 * Hw::kThreads;  // bytes; start_share has fetched as many into L2
  const i32 last = end * kOctetsInGroup - 1;
  const i32 octet_bytes = row.type == DType::f32 ? 4 * kOctet : 2 * kOctet;
  const i32 lane = Hw::thread() & (kWarpSize - 1);
  RoughMass mass;
  with_reader(row, false, Hw::shared().source, [&](auto load, auto decode) {
    TD_NO_UNROLL
    for (i32 first = begin * kOctetsInGroup + Hw::thread(); first - lane <= last;
         first += kInFlight * Hw::kThreads) {
      RawOctet raw[kInFlight];
      TD_UNROLL
      for (i32 j = 0; j < kInFlight; ++j) {
        const i32 index = first + j * Hw::kThreads;
        raw[j] = load(lesser(index, last));
        const i32 ahead = index * octet_bytes + kAhead;
        if (ahead < (last - kOctetsInGroup) * octet_bytes)
          Hw::prefetch(static_cast<const std::byte*>(row.data) + ahead);
      }
      TD_UNROLL
      for (i32 j = 0; j < kInFlight; ++j) {
        const i32 index = first + j * Hw::kThreads;
        const Octet octet = decode(index, raw[j]);
        const float most = group_maximum<Hw>(maximum_of(octet.logits));
        if (index > last) continue;
        if (lane % kOctetsInGroup == 0) maxima[index >> 3] = most;
        raise_top(mass, most, scale);
        mass.sum += rough_weight(octet, mass.top, scale);
      }
    }
  });
  mass = warp_total<Hw>(mass, scale);
  if (lane == 0) masses[Hw::thread() >> 5] = mass;
}

}  // namespace tokendraw::cuda
