// The block interface of backend/cuda/block/hardware.cuh on the host. The threads of a row's blocks
// are fibers.
#pragma once

#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "backend/cuda/block/team.h"
#include "emulator/fibers.h"
#include "emulator/probe.h"
#include "sequence/buffer.h"

namespace tokendraw::cuda {

inline constexpr int kJunk = 0xCD;

// The blocks that share one row.
struct EmulatedRow {
  static constexpr i32 kThreads = 256;

  struct Warp {
    Fibers::Barrier barrier;
    // Rounds alternate, so that a lane may offer its next value while another still reads.
    std::array<std::array<u64, kWarpSize>, 2> offered{};
  };

  struct Block {
    Buffer shared;
    Fibers::Barrier barrier;
    std::array<Warp, kThreads / kWarpSize> warps;
    std::array<u64, kThreads> cluster_round{};
    std::array<u64, 2> flagged_rounds{};
    int n_ended = 0;
  };

  Fibers& fibers;
  i32 index = 0;
  u32 shared_bytes = 0;
  std::vector<Block> blocks;
  Fibers::Barrier cluster{};
  Fibers::Barrier inbox{};
  int n_quads = 0;
  StepCounts counts{};
};

class EmulatedBlock {
 public:
  static constexpr i32 kThreads = EmulatedRow::kThreads;
  static inline thread_local EmulatedRow* running = nullptr;

  static i32 thread() { return running->fibers.current() % kThreads; }
  static i32 block_in_row() { return running->fibers.current() / kThreads; }
  static i32 row() { return running->index; }
  static Shared& shared() { return *reinterpret_cast<Shared*>(block().shared.data()); }

  static void barrier() {
    if (is_counted()) ++running->counts.barriers;
    meet(block().barrier, kThreads);
  }

  static void note_pass(i32 n_groups) {
    if (!is_counted()) return;
    ++running->counts.passes;
    running->counts.groups += n_groups;
  }

  static bool barrier_any(bool flag) {
    const u64 round = block().barrier.round;
    u64& flagged = block().flagged_rounds[round % 2];
    if (flag) flagged = round + 1;
    barrier();
    return flagged == round + 1;
  }

  static void warp_barrier() { meet(warp().barrier, kWarpSize); }

  static u32 shuffle_xor(u32 value, i32 lanes) {
    return static_cast<u32>(offer(value)[lane() ^ static_cast<std::size_t>(lanes)]);
  }

  static u32 shuffle(u32 value, i32 from) {
    return static_cast<u32>(offer(value)[static_cast<std::size_t>(from)]);
  }

  static u32 warp_sum_before(u32 value) { return static_cast<u32>(warp_scan(value).upto) - value; }
  static u32 warp_sum(u32 value) { return static_cast<u32>(warp_scan(value).total); }

  static u32 warp_max(u32 value) { return static_cast<u32>(std::ranges::max(offer(value))); }

  static Scanned warp_scan(u64 value) {
    const auto& values = offer(value);
    Scanned scanned{};
    for (std::size_t i = 0; i < values.size(); ++i) {
      scanned.total += values[i];
      if (i == lane()) scanned.upto = scanned.total;
    }
    return scanned;
  }

  static u32 fetch_add(u32* at, u32 value) {
    return update(at, [=](u32 old) { return old + value; });
  }
  static u32 fetch_or(u32* at, u32 value) {
    return update(at, [=](u32 old) { return old | value; });
  }
  static u32 fetch_max(u32* at, u32 value) {
    return update(at, [=](u32 old) { return greater(old, value); });
  }
  static u32 exchange(u32* at, u32 value) {
    return update(at, [=](u32) { return value; });
  }
  static u32 replace(u32* at, u32 expected, u32 desired) {
    return update(at, [=](u32 old) { return old == expected ? desired : old; });
  }
  static u32 arrive(u32* at) { return fetch_add(at, 1); }

  static void prefetch(const void* /*global*/) {}
  static void prefetch_near(const void* /*global*/) {}

  static void open_inbox(u32 n_quads) {
    if (block_in_row() == 0 && thread() == 0) running->n_quads = static_cast<int>(n_quads);
    cluster_round() = running->fibers.arrive(running->cluster,
                                             static_cast<int>(running->blocks.size()) * kThreads);
  }

  static void await_inboxes() { running->fibers.wait(running->cluster, cluster_round()); }

  static void cluster_barrier() {
    if (is_counted()) ++running->counts.cluster_barriers;
    meet(running->cluster, static_cast<int>(running->blocks.size()) * kThreads);
  }

  template <class T>
  static T* in_block(T* own, i32 index) {
    const auto offset = reinterpret_cast<std::byte*>(own) - block().shared.data();
    return reinterpret_cast<T*>(running->blocks[static_cast<std::size_t>(index)].shared.data() +
                                offset);
  }

  // Once all of a block's threads have ended, its memory is junk again.
  static void end() {
    if (++block().n_ended == kThreads)
      std::memset(block().shared.data(), kJunk, running->shared_bytes);
  }

  static void send_to_first_block(Quad* own) {
    running->fibers.maybe_yield();
    *in_block(own, 0) = *own;
    running->fibers.arrive(running->inbox, running->n_quads);
  }

  static void await_mail() {
    if (running->n_quads > 0) running->fibers.wait(running->inbox, 0);
  }

 private:
  static bool is_counted() { return running->fibers.current() == 0; }
  static std::size_t lane() { return static_cast<std::size_t>(thread() % kWarpSize); }
  static EmulatedRow::Block& block() {
    return running->blocks[static_cast<std::size_t>(block_in_row())];
  }
  static EmulatedRow::Warp& warp() {
    return block().warps[static_cast<std::size_t>(thread() / kWarpSize)];
  }
  static u64& cluster_round() { return block().cluster_round[static_cast<std::size_t>(thread())]; }

  static void meet(Fibers::Barrier& barrier, int n_threads) {
    running->fibers.wait(barrier, running->fibers.arrive(barrier, n_threads));
  }

  // Every lane's value.
  static const std::array<u64, kWarpSize>& offer(u64 value) {
    auto& values = warp().offered[warp().barrier.round % 2];
    values[lane()] = value;
    warp_barrier();
    return values;
  }

  template <class Change>
  static u32 update(u32* at, Change change) {
    running->fibers.maybe_yield();
    return std::exchange(*at, change(*at));
  }
};

}  // namespace tokendraw::cuda
