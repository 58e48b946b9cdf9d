// A lower bound for the k-th largest logit: the groups are dealt into bins, two threads to a bin,
// and at least k tokens reach the k-th largest bin's maximum.
#pragma once

#include "cuda/octet.h"
#include "cuda/team.h"

namespace tokendraw::cuda {

// A thread takes every kThreads-th group from this one. Neighbouring groups go to different bins,
// since a vocabulary's likely tokens lie together.
template <class Hw>
TD_FN i32 first_group_in_bin() {
  return (Hw::thread() >> 1) + (Hw::thread() & 1) * (Hw::kThreads / 2);
}

// Takes the largest of this thread's groups, and returns its bin's. It does not sync.
template <class Hw>
TD_FN float fill_bin(float most) {
  most = max_or_nan(most, bits_as<float>(Hw::shuffle_xor(bits_as<u32>(most), 1)));
  if ((Hw::thread() & 1) == 0) Hw::shared().head.bins[Hw::thread() >> 1] = most;
  return most;
}

// Each bin counts those that reach it. Needs the bins filled and head.bound zeroed.
template <class Hw>
  TD_FN float kth_bin(float own, i32 k) {
    Shared::Head& head = Hw::shared().head;
    const Quad* bins = reinterpret_cast<const Quad*>(head.bins) + (Hw::thread() & 1);
    float reaching[4] = {};
    TD_UNROLL
    for (i32 i = 0; i < Hw::kThreads / 8; i += 2) {
      const Quad others = bins[i];
      TD_UNROLL
      for (i32 j = 0; j < 4; ++j) reaching[j] += bits_as<float>(others.words[j]) >= own ? 1.0F : 0.0F;
    }
    float count = (reaching[0] + reaching[1]) + (reaching[2] + reaching[3]);
    count += bits_as<float>(Hw::shuffle_xor(bits_as<u32>(count), 1));
    const u32 best = Hw::warp_max(count >= static_cast<float>(k) ? ordered(own) : 0);
    if ((Hw::thread() & (kWarpSize - 1)) == 0) Hw::fetch_max(&head.bound, best);
    Hw::barrier();
    return from_ordered(head.bound);
  }

}  // namespace tokendraw::cuda
