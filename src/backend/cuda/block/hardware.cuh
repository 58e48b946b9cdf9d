// The thin interface that the kernels are written against, on a real GPU. emulator/emulated_block.h
// has the same members on the host. Warp operations need the whole warp.
#pragma once

#include <cooperative_groups.h>

#include <cub/warp/warp_scan.cuh>
#include <cuda/atomic>
#include <cuda/ptx>

#include "backend/cuda/block/launch.h"

namespace tokendraw::cuda {

namespace ptx = ::cuda::ptx;

struct Hardware {
  static constexpr i32 kThreads = 512;
  static constexpr u32 kWholeWarp = ~0U;

  __device__ static i32 thread() { return static_cast<i32>(threadIdx.x); }
  __device__ static i32 block_in_row() { return static_cast<i32>(blockIdx.x); }
  __device__ static i32 row() { return static_cast<i32>(blockIdx.y); }

  __device__ static Shared& shared() {
    extern __shared__ __align__(Arena::kAlignment) std::byte memory[];
    return *reinterpret_cast<Shared*>(memory);
  }

  __device__ static void barrier() { __syncthreads(); }
  __device__ static bool barrier_any(bool flag) { return __syncthreads_or(flag) != 0; }
  __device__ static void warp_barrier() { __syncwarp(); }

  __device__ static u32 shuffle_xor(u32 value, i32 lanes) {
    return __shfl_xor_sync(kWholeWarp, value, lanes);
  }
  __device__ static u32 shuffle(u32 value, i32 lane) {
    return __shfl_sync(kWholeWarp, value, lane);
  }
  __device__ static u32 warp_sum(u32 value) { return __reduce_add_sync(kWholeWarp, value); }
  __device__ static u32 warp_max(u32 value) { return __reduce_max_sync(kWholeWarp, value); }

  __device__ static u32 warp_sum_before(u32 value) {
    cub::WarpScan<u32>::TempStorage unused;  // a whole warp scans by shuffles alone
    u32 before = 0;
    cub::WarpScan<u32>(unused).ExclusiveSum(value, before);
    return before;
  }

  __device__ static Scanned warp_scan(u64 value) {
    cub::WarpScan<u64>::TempStorage unused;
    Scanned scanned{};
    cub::WarpScan<u64>(unused).InclusiveSum(value, scanned.upto, scanned.total);
    return scanned;
  }

  // Atomic within the cluster.
  __device__ static u32 fetch_add(u32* at, u32 value) { return atomicAdd(at, value); }
  __device__ static u32 fetch_or(u32* at, u32 value) { return atomicOr(at, value); }
  __device__ static u32 fetch_max(u32* at, u32 value) { return atomicMax(at, value); }
  __device__ static u32 exchange(u32* at, u32 value) { return atomicExch(at, value); }
  __device__ static u32 replace(u32* at, u32 expected, u32 desired) {
    return atomicCAS(at, expected, desired);
  }

  // Counts a block in, across the grid. What it wrote before is seen by those that count in later.
  __device__ static u32 arrive(u32* at) {
    return ::cuda::atomic_ref<u32, ::cuda::thread_scope_device>(*at).fetch_add(
        1, ::cuda::memory_order_acq_rel);
  }

  __device__ static void prefetch(const void* global) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(__cvta_generic_to_global(global)));
  }

  __device__ static void prefetch_near(const void* global) {
    asm volatile("prefetch.global.L1 [%0];" : : "l"(__cvta_generic_to_global(global)));
  }

  // The first block of a cluster gathers what the others send. Every thread of the cluster calls
  // open_inbox and later await_inboxes; then the others send, and the first awaits its mail. A full
  // cluster barrier would do, but its fence takes 0.6 microseconds. Clusters exist from sm_90 on.
  __device__ static void open_inbox([[maybe_unused]] u32 n_quads) {
#if __CUDA_ARCH__ >= 900
    if (block_in_row() == 0 && thread() == 0) {
      ptx::mbarrier_init(&shared().inbox, 1);
      ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared,
                                     &shared().inbox, n_quads * sizeof(Quad));
      ptx::fence_mbarrier_init(ptx::sem_release, ptx::scope_cluster);
    }
    __syncwarp();
    __cluster_barrier_arrive_relaxed();
#endif
  }

  __device__ static void await_inboxes() {
#if __CUDA_ARCH__ >= 900
    __cluster_barrier_wait();
#endif
  }

  // To the same place in the first block's shared memory.
  __device__ static void send_to_first_block([[maybe_unused]] Quad* own) {
#if __CUDA_ARCH__ >= 900
    using Cluster = cooperative_groups::cluster_group;
    const Quad quad = *own;
    ptx::st_async(Cluster::map_shared_rank(own->words, 0), quad.words,
                  Cluster::map_shared_rank(&shared().inbox, 0));
#endif
  }

  // Every thread of the cluster calls it, after await_inboxes. What each wrote before, in any
  // block's shared memory or in global memory, all see after.
  __device__ static void cluster_barrier() {
#if __CUDA_ARCH__ >= 900
    __syncwarp();
    cooperative_groups::cluster_group::sync();
#endif
  }

  // The same place in the shared memory of one of the cluster's blocks, which must still run. Any
  // of them may use the address, for atomics too.
  template <class T>
  __device__ static T* in_block(T* own, [[maybe_unused]] i32 block) {
#if __CUDA_ARCH__ >= 900
    return cooperative_groups::cluster_group::map_shared_rank(own, block);
#else
    return own;
#endif
  }

  // For the emulator's counts: a pass over the row opens so many groups.
  __device__ static void note_pass(i32 /*n_groups*/) {}

  __device__ static void await_mail() {
#if __CUDA_ARCH__ >= 900
    while (
        !ptx::mbarrier_try_wait_parity(ptx::sem_acquire, ptx::scope_cluster, &shared().inbox, 0)) {
    }
#endif
  }
};

}  // namespace tokendraw::cuda
