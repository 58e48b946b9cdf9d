// The thin interface that the kernels are written against, on a real GPU. cuda/emulated_block.h has
// the same members on the host. Warp operations need the whole warp.
#pragma once

#include <cooperative_groups.h>

#include <cub/warp/warp_scan.cuh>
#include <cuda/atomic>

#include "cuda/launch.h"

namespace tokendraw::cuda {

struct Hardware {
  static constexpr i32 kThreads = 512;
  static constexpr u32 kWholeWarp = ~0U;

  __device__ static i32 thread() { return static_cast<i32>(threadIdx.x); }
  __device__ static i32 part() { return static_cast<i32>(blockIdx.x); }
  __device__ static i32 first_row() { return static_cast<i32>(blockIdx.y); }

  __device__ static Shared& shared() {
    extern __shared__ Shared memory[];
    return memory[0];
  }

  __device__ static void barrier() { __syncthreads(); }
  __device__ static void warp_barrier() { __syncwarp(); }

  __device__ static u32 shuffle_xor(u32 value, i32 lanes) {
    return __shfl_xor_sync(kWholeWarp, value, lanes);
  }
  __device__ static u32 warp_sum(u32 value) { return __reduce_add_sync(kWholeWarp, value); }
  __device__ static u32 warp_max(u32 value) { return __reduce_max_sync(kWholeWarp, value); }

  __device__ static Scanned warp_scan(u64 value) {
    cub::WarpScan<u64>::TempStorage unused;  // a whole warp scans by shuffles alone
    Scanned scanned{};
    cub::WarpScan<u64>(unused).InclusiveSum(value, scanned.upto, scanned.total);
    return scanned;
  }

  // Atomic within the block.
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

  // Clusters exist from sm_90 on, and a launch asks for them only there.
  __device__ static void cluster_started() {
#if __CUDA_ARCH__ >= 900
    __cluster_barrier_arrive_relaxed();
#endif
  }

  __device__ static void cluster_arrive() {
#if __CUDA_ARCH__ >= 900
    cooperative_groups::cluster_group::barrier_arrive();
#endif
  }

  __device__ static void cluster_wait() {
#if __CUDA_ARCH__ >= 900
    cooperative_groups::cluster_group::barrier_wait();
#endif
  }

  // The same place in the shared memory of the cluster's first block.
  __device__ static float* in_first_block(float* own) {
#if __CUDA_ARCH__ >= 900
    return cooperative_groups::cluster_group::map_shared_rank(own, 0);
#else
    return own;
#endif
  }
};

}  // namespace tokendraw::cuda
