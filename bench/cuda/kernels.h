// The benchmark's own kernels. Buffers and sizes are multiples of 16 bytes.
#pragma once

#include "runtime.h"

namespace tokendraw::bench {

void launch_empty(cudaStream_t stream);
void launch_read(const void* data, std::size_t bytes, cudaStream_t stream);

// Row i of `batch` becomes row (first + i) % n_sources of `sources`.
void launch_tile(const void* sources, int n_sources, int first, void* batch, int n_rows,
                 std::size_t row_bytes, cudaStream_t stream);

// The kernels between these two, in a trace, are one timed call. The first reads a buffer that is
// larger than L2, which leaves the cache with nothing to write back and nothing of use.
inline constexpr const char* kOpeningKernel = "open_timed_call";
inline constexpr const char* kClosingKernel = "close_timed_call";
void launch_opening(const void* data, std::size_t bytes, cudaStream_t stream);
void launch_closing(cudaStream_t stream);

}  // namespace tokendraw::bench
