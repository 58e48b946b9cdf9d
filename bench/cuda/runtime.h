// The CUDA runtime's errors as exceptions, and its handles as owners.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>

#define CHECK_CUDA(call) ::tokendraw::bench::check_cuda((call), #call)

namespace tokendraw::bench {

inline void check_cuda(cudaError_t status, const char* call) {
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string(call) + ": " + cudaGetErrorString(status));
  }
}

// Device memory, zeroed on `stream`.
template <class Element>
class DeviceArray {
 public:
  DeviceArray(std::size_t count, cudaStream_t stream) : bytes_(count * sizeof(Element)) {
    if (count == 0) return;
    Element* data = nullptr;
    CHECK_CUDA(cudaMalloc(&data, bytes_));
    data_.reset(data);
    CHECK_CUDA(cudaMemsetAsync(data, 0, bytes_, stream));
  }

  [[nodiscard]] Element* data() const { return data_.get(); }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  void upload(const void* host, cudaStream_t stream) const {
    CHECK_CUDA(cudaMemcpyAsync(data(), host, bytes_, cudaMemcpyHostToDevice, stream));
    CHECK_CUDA(cudaStreamSynchronize(stream));
  }
  void download(Element* host, cudaStream_t stream) const {
    CHECK_CUDA(cudaMemcpyAsync(host, data(), bytes_, cudaMemcpyDeviceToHost, stream));
    CHECK_CUDA(cudaStreamSynchronize(stream));
  }

 private:
  std::size_t bytes_;
  std::unique_ptr<Element, cudaError_t (*)(void*)> data_{nullptr, cudaFree};
};

template <class Handle>
using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

// Records what `launch` queues on the stream, so that a replay has no gaps from the host.
template <class Launch>
Owner<cudaGraphExec_t> capture(cudaStream_t stream, Launch launch) {
  CHECK_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  launch();
  cudaGraph_t graph = nullptr;
  CHECK_CUDA(cudaStreamEndCapture(stream, &graph));
  const Owner<cudaGraph_t> owner(graph, cudaGraphDestroy);
  cudaGraphExec_t executable = nullptr;
  CHECK_CUDA(cudaGraphInstantiate(&executable, graph, 0));
  return {executable, cudaGraphExecDestroy};
}

}  // namespace tokendraw::bench
