// The kernels on a real GPU.
#include <cuda_runtime.h>

#include <deque>
#include <string>
#include <vector>

#include "backend/cuda/block/hardware.cuh"
#include "backend/cuda/head/kernels.h"
#include "backend/cuda/host/context.cuh"
#include "backend/cuda/host/runtime.h"
#include "backend/cuda/kernels/kernels.h"

namespace tokendraw::cuda {
namespace {

template <class Launch>
__global__ void __launch_bounds__(Hardware::kThreads, 1)
    kernel(const __grid_constant__ Launch launch) {
  run_block<Hardware>(launch);
}

cudaStream_t native(Stream stream) { return static_cast<cudaStream_t>(stream); }

class HardwareRuntime final : public Runtime {
 public:
  HardwareRuntime() {
    check(cudaGetDevice(&device_), "no usable GPU");
    // Asking about a kernel loads it, so that no request has to wait for that.
    cudaFuncAttributes compiled{};
    const auto load = [&](auto function) {
      check(cudaFuncGetAttributes(&compiled, function), "this build has no kernel for the GPU");
    };
    load(kernel<PadLaunch>);
    load(kernel<AmendLaunch>);
    load(kernel<RoundLaunch>);
    load(kernel<ProductLaunch>);
    load(kernel<QueryLaunch>);
    load(kernel<BoundLaunch>);
    load(kernel<SearchLaunch>);
    load(kernel<StepLaunch>);
    context_ = Context::current();
    has_pools_ = attribute(cudaDevAttrMemoryPoolsSupported) != 0;
    const int shared = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    check(cudaFuncSetAttribute(kernel<StepLaunch>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               shared),
          "reserving shared memory");
    limits_.least_share = 32 << 10;
    limits_.shared_bytes = static_cast<u32>(shared);
    limits_.has_clusters = compiled.ptxVersion >= 90 && attribute(cudaDevAttrClusterLaunch) != 0;
    if (limits_.has_clusters) {
      check(cudaFuncSetAttribute(kernel<StepLaunch>, cudaFuncAttributeNonPortableClusterSizeAllowed,
                                 1),
            "allowing large clusters");
    }
    const int processors = attribute(cudaDevAttrMultiProcessorCount);
    limits_.blocks_at_once = 4 * processors;
    for (i32 n_blocks = 2; n_blocks <= kMostBlocksPerRow; ++n_blocks) {
      limits_.rows_at_once[n_blocks] =
          limits_.has_clusters ? clusters_at_once(n_blocks) : processors / n_blocks;
    }
  }

  Limits limits() override { return limits_; }

  ~HardwareRuntime() override {
    const Context::Scope current(context_);
    const BesideCaptures beside;
    for (const Upload& upload : uploads_) {
      cudaEventSynchronize(upload.done);
      cudaEventDestroy(upload.done);
    }
  }

  std::byte* allocate(std::size_t bytes, Stream stream) override {
    if (!has_pools_) return allocate_now(bytes);
    const Context::Scope current(context_);
    const BesideCaptures beside;
    void* memory = nullptr;
    check(cudaMallocAsync(&memory, bytes, native(stream)), "allocating");
    return static_cast<std::byte*>(memory);
  }

  void release(std::byte* memory, Stream stream) override {
    if (!has_pools_) {
      wait(stream);
      return release_now(memory);
    }
    const Context::Scope current(context_);
    const BesideCaptures beside;
    check(cudaFreeAsync(memory, native(stream)), "freeing");
  }

  std::byte* allocate_now(std::size_t bytes) override {
    const Context::Scope current(context_);
    const BesideCaptures beside;
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "allocating");
    return static_cast<std::byte*>(memory);
  }

  void release_now(std::byte* memory) override {
    const Context::Scope current(context_);
    const BesideCaptures beside;
    if (cudaFree(memory) != cudaSuccess) cudaGetLastError();
  }

  void zero(void* device, std::size_t bytes, Stream stream) override {
    const Context::Scope current(context_);
    check(cudaMemsetAsync(device, 0, bytes, native(stream)), "clearing");
  }

  // Where a GPU can reach the host's pageable memory, CUDA may read it after the call returns. So
  // the bytes are kept until an event shows that the copy is done.
  void upload(void* device, const void* host, std::size_t bytes, Stream stream) override {
    const Context::Scope current(context_);
    const BesideCaptures beside;
    while (!uploads_.empty() && cudaEventQuery(uploads_.front().done) == cudaSuccess) {
      cudaEventDestroy(uploads_.front().done);
      uploads_.pop_front();
    }
    const auto* first = static_cast<const std::byte*>(host);
    Upload made{{first, first + bytes}};
    check(cudaEventCreateWithFlags(&made.done, cudaEventDisableTiming), "uploading");
    const Upload& kept = uploads_.emplace_back(std::move(made));
    check(cudaMemcpyAsync(device, kept.bytes.data(), bytes, cudaMemcpyHostToDevice, native(stream)),
          "uploading");
    check(cudaEventRecord(kept.done, native(stream)), "uploading");
  }

  void download(void* host, const void* device, std::size_t bytes, Stream stream) override {
    const Context::Scope current(context_);
    check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, native(stream)),
          "downloading");
    wait(stream);
  }

  void wait(Stream stream) override {
    const Context::Scope current(context_);
    const BesideCaptures beside;
    check(cudaStreamSynchronize(native(stream)), "waiting for the stream");
  }

  void launch(AnyLaunch launch, i32 n_rows, Stream stream) override {
    std::visit([&](const auto* chosen) { start(*chosen, n_rows, shape_of(*chosen), stream); },
               launch);
  }

  bool is_capturing(Stream stream) override {
    const Context::Scope current(context_);
    cudaStreamCaptureStatus status{};
    check(cudaStreamIsCapturing(native(stream), &status), "asking about the stream");
    return status != cudaStreamCaptureStatusNone;
  }

 private:
  struct Upload {
    std::vector<std::byte> bytes;
    cudaEvent_t done = nullptr;
  };

  [[nodiscard]] int attribute(cudaDeviceAttr which) const {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, device_), "reading the GPU's properties");
    return value;
  }

  // Calls use(a launch's configuration).
  template <class Use>
  static cudaError_t configured(i32 n_rows, const Shape& shape, Stream stream, Use use) {
    cudaLaunchAttribute cluster{.id = cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {static_cast<unsigned>(shape.n_blocks), 1, 1};
    return use(cudaLaunchConfig_t{
        .gridDim = {static_cast<unsigned>(shape.n_blocks), static_cast<unsigned>(n_rows)},
        .blockDim = Hardware::kThreads,
        .dynamicSmemBytes = shape.shared_bytes,
        .stream = native(stream),
        .attrs = &cluster,
        .numAttrs = shape.clustered ? 1U : 0U});
  }

  // Fewer than the processors would suggest, since a cluster lies within one group of them.
  [[nodiscard]] i32 clusters_at_once(i32 n_blocks) const {
    int count = 0;
    const Shape shape{
        .n_blocks = n_blocks, .clustered = true, .shared_bytes = limits_.shared_bytes};
    const cudaError_t error = configured(1, shape, nullptr, [&](const cudaLaunchConfig_t& config) {
      return cudaOccupancyMaxActiveClusters(&count, kernel<StepLaunch>, &config);
    });
    if (error != cudaSuccess) cudaGetLastError();
    return error == cudaSuccess ? count : 0;
  }

  template <class Launch>
  void start(const Launch& launch, i32 n_rows, const Shape& shape, Stream stream) const {
    const Context::Scope current(context_);
    check(configured(n_rows, shape, stream,
                     [&](const cudaLaunchConfig_t& config) {
                       return cudaLaunchKernelEx(&config, kernel<Launch>, launch);
                     }),
          "launching");
  }

  int device_ = 0;
  Context context_;
  bool has_pools_ = false;
  Limits limits_;
  std::deque<Upload> uploads_;
};

}  // namespace

std::unique_ptr<Runtime> hardware_runtime() { return std::make_unique<HardwareRuntime>(); }

}  // namespace tokendraw::cuda
