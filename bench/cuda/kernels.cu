#include "kernels.h"

namespace tokendraw::bench {
namespace {

constexpr unsigned kThreads = 256;
constexpr unsigned kLoads = 4;

unsigned blocks_for(std::size_t count, unsigned per_block) {
  return static_cast<unsigned>((count + per_block - 1) / per_block);
}

}  // namespace

// Written almost never, but the compiler cannot drop the loads that decide it.
__device__ unsigned sink;

__device__ inline void read_share(const uint4* data, std::size_t count) {
  const std::size_t first = std::size_t{blockIdx.x} * kThreads * kLoads + threadIdx.x;
  uint4 words[kLoads];
#pragma unroll
  for (unsigned i = 0; i < kLoads; ++i) {
    words[i] = first + i * kThreads < count ? data[first + i * kThreads] : uint4{};
  }
  unsigned folded = 0;
#pragma unroll
  for (const uint4& word : words) folded ^= word.x ^ word.y ^ word.z ^ word.w;
  if (folded == 0x9E3779B9) sink = folded;
}

extern "C" __global__ void open_timed_call(const uint4* data, std::size_t count) {
  read_share(data, count);
}
extern "C" __global__ void close_timed_call() {}

__global__ void do_nothing() {}
__global__ void read_once(const uint4* data, std::size_t count) { read_share(data, count); }

__global__ void tile(const uint4* sources, int n_sources, int first, uint4* batch,
                     std::size_t width) {
  const std::size_t i = std::size_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < width)
    batch[blockIdx.y * width + i] = sources[(first + blockIdx.y) % n_sources * width + i];
}

void launch_empty(cudaStream_t stream) {
  do_nothing<<<1, 1, 0, stream>>>();
  CHECK_CUDA(cudaGetLastError());
}

void launch_read(const void* data, std::size_t bytes, cudaStream_t stream) {
  const std::size_t count = bytes / sizeof(uint4);
  read_once<<<blocks_for(count, kThreads * kLoads), kThreads, 0, stream>>>(
      static_cast<const uint4*>(data), count);
  CHECK_CUDA(cudaGetLastError());
}

void launch_tile(const void* sources, int n_sources, int first, void* batch, int n_rows,
                 std::size_t row_bytes, cudaStream_t stream) {
  const std::size_t width = row_bytes / sizeof(uint4);
  tile<<<dim3(blocks_for(width, kThreads), n_rows), kThreads, 0, stream>>>(
      static_cast<const uint4*>(sources), n_sources, first, static_cast<uint4*>(batch), width);
  CHECK_CUDA(cudaGetLastError());
}

void launch_opening(const void* data, std::size_t bytes, cudaStream_t stream) {
  const std::size_t count = bytes / sizeof(uint4);
  open_timed_call<<<blocks_for(count, kThreads * kLoads), kThreads, 0, stream>>>(
      static_cast<const uint4*>(data), count);
  CHECK_CUDA(cudaGetLastError());
}

void launch_closing(cudaStream_t stream) {
  close_timed_call<<<1, 1, 0, stream>>>();
  CHECK_CUDA(cudaGetLastError());
}

}  // namespace tokendraw::bench
