// In-place sorts for a warp or a block, of a length that is known only at run time.
#pragma once

#include "numeric/portable.h"

namespace tokendraw::cuda {

// A bitonic network whose comparisons all point one way, so that it needs no padding.
template <class Team, class T>
TD_OUTLINE void sort_by_network(T* keys, i32 n) {
  const i32 n_pairs = (1 << bit_width(static_cast<u64>(n - 1))) / 2;
  for (i32 run = 1; run < n; run *= 2) {
    for (i32 distance = run; distance > 0; distance /= 2) {
      Team::each(n_pairs, [=](i32 pair) {
        const i32 first = 2 * pair - (pair & (distance - 1));
        const i32 second = first ^ (distance == run ? 2 * run - 1 : distance);
        if (second >= n) return;
        const T a = keys[first];
        const T b = keys[second];
        if (a < b) {
          keys[first] = b;
          keys[second] = a;
        }
      });
      // A warp's pairs lie among 64 neighbouring keys while they are no further apart than this.
      constexpr i32 kWithinWarp = 32;
      const bool is_last = distance == 1 && 2 * run >= n;
      if ((distance > 1 ? distance : 2 * run) > kWithinWarp || is_last) {
        Team::sync();
      } else {
        Team::Hardware::warp_barrier();
      }
    }
  }
}

// Each key counts those before it: quadratic, but with one barrier. kSplit threads share a key.
template <class Team, i32 kSplit, class T>
TD_FN void sort_by_counting(T* keys, i32 n) {
  const i32 own = static_cast<i32>(static_cast<u32>(Team::rank()) / kSplit);
  const T key = own < n ? keys[own] : 0;
  u32 place = 0;
  if (own < n) {
    TD_UNROLL_BY_8
    for (i32 i = (Team::rank() & (kSplit - 1)); i < n; i += kSplit) {
      // Whole keys are distinct; equal logits keep their order.
      place += keys[i] > key || (sizeof(T) < sizeof(u64) && keys[i] == key && i < own) ? 1 : 0;
    }
  }
  TD_UNROLL
  for (i32 lanes = 1; lanes < kSplit; lanes *= 2)
    place += Team::Hardware::shuffle_xor(place, lanes);
  Team::sync();
  if (own < n && (Team::rank() & (kSplit - 1)) == 0) keys[place] = key;
  Team::sync();
}

template <class Team, class T>
TD_FN void sort_descending(T* keys, i32 n) {
  Team::sync();
  if (n * 2 <= Team::size()) {
    sort_by_counting<Team, 2>(keys, n);
  } else if (n <= Team::size()) {
    sort_by_counting<Team, 1>(keys, n);
  } else {
    sort_by_network<Team>(keys, n);
  }
}

}  // namespace tokendraw::cuda
