// A lower bound for the k-th largest logit: the groups are spread over bins, and at least k tokens
// reach the k-th largest bin's maximum.
#pragma once

#include "backend/cuda/block/team.h"
#include "backend/cuda/passes/octet.h"

namespace tokendraw::cuda {

template <class Hw>
struct Bins {
  static constexpr i32 kCount = Shared::RouteState::kBins;
  static constexpr u32 kSplit = Hw::kThreads / kCount;  // threads to a bin

  TD_FN static i32 bin() { return static_cast<i32>(static_cast<u32>(Hw::thread()) / kSplit); }
  TD_FN static i32 share() { return static_cast<i32>(static_cast<u32>(Hw::thread()) % kSplit); }

  // A thread takes every kThreads-th group from this one. Neighbouring groups go to different bins,
  // since a vocabulary's likely tokens lie together.
  TD_FN static i32 first_group() { return bin() + share() * kCount; }

  // Takes the largest of this thread's groups, and returns its bin's. It does not sync.
  TD_FN static float fill(float most) {
    TD_UNROLL
    for (i32 lanes = 1; lanes < static_cast<i32>(kSplit); lanes *= 2)
      most = max_or_nan(most, shuffled<Hw>(most, lanes));
    if (share() == 0) Hw::shared().route_state.bins[bin()] = most;
    return most;
  }

  // Each bin counts those that reach it. Needs the bins filled and route_state.bound zeroed. It
  // also raises route_state.top to the largest bin.
  TD_FN static float kth(float own, i32 k) {
    Shared::RouteState& route_state = Hw::shared().route_state;
    Quad others[kCount / 4 / kSplit];
    TD_UNROLL
    for (u32 i = 0; i < kCount / 4 / kSplit; ++i)
      others[i] = reinterpret_cast<const Quad*>(route_state.bins)[i * kSplit + share()];
    const u32 top = Hw::warp_max(sortable(own));
    // In floats, which spreads the work over two kinds of unit.
    float reaching[4] = {};
    TD_UNROLL
    for (const Quad& quad : others) {
      TD_UNROLL
      for (i32 j = 0; j < 4; ++j) reaching[j] += bits_as<float>(quad.words[j]) >= own ? 1.0F : 0.0F;
    }
    float count = (reaching[0] + reaching[1]) + (reaching[2] + reaching[3]);
    TD_UNROLL
    for (i32 lanes = 1; lanes < static_cast<i32>(kSplit); lanes *= 2)
      count += shuffled<Hw>(count, lanes);
    const u32 best = Hw::warp_max(count >= static_cast<float>(k) ? sortable(own) : 0);
    const i32 lane = Hw::thread() & (kWarpSize - 1);
    if (lane < 2)
      Hw::fetch_max(lane == 0 ? &route_state.bound : &route_state.top, lane == 0 ? best : top);
    Hw::barrier();
    return from_sortable(route_state.bound);
  }
};

}  // namespace tokendraw::cuda
