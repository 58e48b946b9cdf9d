// A warp and a block as teams; numeric/team.h states the contracts. Hw is the block interface.
#pragma once

#include "backend/cuda/block/launch.h"
#include "backend/cuda/block/sort.h"

namespace tokendraw::cuda {

inline constexpr i32 kWarpSize = 32;

// What both have in common. A team is the block's first kSize threads.
template <class Hw, i32 kSize>
struct Threads {
  using Hardware = Hw;

  TD_FN static i32 rank() { return Hw::thread(); }
  TD_FN static constexpr i32 size() { return kSize; }

  TD_FN static void sync() {
    if constexpr (kSize == kWarpSize) {
      Hw::warp_barrier();
    } else {
      Hw::barrier();
    }
  }

  TD_FN static u32 fetch_add(u32* at, u32 value) { return Hw::fetch_add(at, value); }
  TD_FN static void raise(u32* at, u32 value) { Hw::fetch_max(at, value); }
  TD_FN static u32 replace(u32* at, u32 expected, u32 desired) {
    return Hw::replace(at, expected, desired);
  }

  // In halves, since shared memory has no native 64-bit addition.
  TD_FN static void add(u64* at, u64 value) {
    auto* halves = reinterpret_cast<u32*>(at);
    const auto low = static_cast<u32>(value);
    const u32 carry = low != 0 && Hw::fetch_add(halves, low) > ~low ? 1 : 0;
    const u32 high = static_cast<u32>(value >> 32) + carry;
    if (high != 0) Hw::fetch_add(halves + 1, high);
  }

  TD_FN static float load(float* at) {
    return bits_as<float>(Hw::fetch_or(reinterpret_cast<u32*>(at), 0));
  }
  TD_FN static void store(float* at, float value) {
    Hw::exchange(reinterpret_cast<u32*>(at), bits_as<u32>(value));
  }

  template <class Body>
  TD_FN static void each(i32 n, Body body) {
    TD_NO_UNROLL
    for (i32 i = rank(); i < n; i += kSize) body(i);
  }

  // Tests a chunk of indices before it acts on any, so that their loads are in flight together.
  template <class Test, class Body>
  TD_FN static void each_where(i32 n, Test test, Body body) {
    constexpr i32 kChunk = 16;
    TD_NO_UNROLL
    for (i32 base = rank(); base < n; base += kChunk * kSize) {
      u32 passed = 0;
      if (base + (kChunk - 1) * kSize < n) {
        TD_UNROLL
        for (i32 j = 0; j < kChunk; ++j) passed |= test(base + j * kSize) ? 1U << j : 0;
      } else {
        TD_UNROLL_BY_8
        for (i32 j = 0; base + j * kSize < n; ++j) passed |= test(base + j * kSize) ? 1U << j : 0;
      }
      for (; passed != 0; passed &= passed - 1) body(base + lowest_bit(passed) * kSize);
    }
  }

  template <class Fetch, class Body>
  TD_FN static void each_fetched(i32 n, Fetch fetch, Body body) {
    constexpr i32 kChunk = 6;
    TD_NO_UNROLL
    for (i32 base = rank(); base < n; base += kChunk * kSize) {
      decltype(fetch(0)) fetched[kChunk];
      TD_UNROLL
      for (i32 j = 0; j < kChunk; ++j) fetched[j] = fetch(lesser(base + j * kSize, n - 1));
      TD_UNROLL
      for (i32 j = 0; j < kChunk; ++j) {
        if (base + j * kSize < n) body(fetched[j]);
      }
    }
  }

  template <class Accumulator, class Body>
  TD_FN static Accumulator fold(i32 n, Accumulator accumulator, Body body) {
    each(n, [&](i32 i) { body(accumulator, i); });
    return accumulator;
  }

  template <class T>
  TD_FN static void sort(T* keys, i32 n) {
    sort_descending<Threads>(keys, n);
  }
};

template <class Hw>
struct WarpTeam : Threads<Hw, kWarpSize> {
  // In pieces that 32 lanes cannot overflow.
  TD_FN static u64 sum(u64 value) {
    constexpr u32 kPiece = (1U << 27) - 1;
    Hw::warp_barrier();
    const u64 low = Hw::warp_sum(static_cast<u32>(value) & kPiece);
    const u64 middle = Hw::warp_sum(static_cast<u32>(value >> 27) & kPiece);
    const u64 high = Hw::warp_sum(static_cast<u32>(value >> 54));
    return low + (middle << 27) + (high << 54);
  }

  TD_FN static u32 max(u32 value) {
    Hw::warp_barrier();
    return Hw::warp_max(value);
  }

  TD_FN static u64 max(u64 value) {
    const u32 high = max(static_cast<u32>(value >> 32));
    return u64{high} << 32 | Hw::warp_max(value >> 32 == high ? static_cast<u32>(value) : 0);
  }

  TD_FN static Scanned scan(u64 value) {
    Hw::warp_barrier();
    return Hw::warp_scan(value);
  }
};

template <class Hw>
struct BlockTeam : Threads<Hw, Hw::kThreads> {
  using Warp = WarpTeam<Hw>;

  TD_FN static u64 sum(u64 value) { return Warp::sum(by_warp(Warp::sum(value))); }
  TD_FN static u64 max(u64 value) { return Warp::max(by_warp(Warp::max(value))); }
  TD_FN static u32 max(u32 value) { return Warp::max(static_cast<u32>(by_warp(Warp::max(value)))); }

  TD_FN static Scanned scan(u64 value) {
    const Scanned own = Warp::scan(value);
    const u64 warp_total = by_warp(own.total);
    const bool earlier = (Hw::thread() & (kWarpSize - 1)) < (Hw::thread() >> 5);
    return {own.upto + Warp::sum(earlier ? warp_total : 0), Warp::sum(warp_total)};
  }

 private:
  // Takes a value from each warp, and gives lane i of every warp the i-th of them, or 0.
  TD_FN static u64 by_warp(u64 value) {
    u64* partial = Hw::shared().partial;
    const i32 lane = (Hw::thread() & (kWarpSize - 1));
    if (lane == 0) partial[(Hw::thread() >> 5)] = value;
    Hw::barrier();
    const u64 taken = lane < Hw::kThreads / kWarpSize ? partial[lane] : 0;
    Hw::barrier();
    return taken;
  }
};

}  // namespace tokendraw::cuda
