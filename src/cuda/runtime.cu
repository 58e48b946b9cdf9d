// The kernels on a real GPU.
#include <cuda_runtime.h>

#include <string>

#include "cuda/hardware.cuh"
#include "cuda/kernels.h"
#include "cuda/runtime.h"

namespace tokendraw::cuda {
namespace {

template <class Launch>
__global__ void __launch_bounds__(Hardware::kThreads, 1)
    kernel(const __grid_constant__ Launch launch) {
  run_block<Hardware>(launch);
}

void check(cudaError_t error, const char* what) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // so that the host's own next check does not see it
  throw Error(std::string("cuda: ") + what + ": " + cudaGetErrorString(error));
}

cudaStream_t native(Stream stream) { return static_cast<cudaStream_t>(stream); }

class HardwareRuntime final : public Runtime {
 public:
  HardwareRuntime() {
    int count = 0;
    check(cudaGetDeviceCount(&count), "no usable GPU");
    check(cudaGetDevice(&device_), "no usable GPU");
    cudaFuncAttributes compiled{};
    check(cudaFuncGetAttributes(&compiled, kernel<StepLaunch>),
          "this build has no kernel for the GPU");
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
    for (i32 parts = 2; parts <= kMostParts; ++parts) {
      limits_.rows_at_once[parts] =
          limits_.has_clusters ? clusters_at_once(parts) : processors / parts;
    }
  }

  Limits limits() override { return limits_; }

  std::byte* allocate(std::size_t bytes, Stream stream) override {
    const OnDevice current(device_);
    void* memory = nullptr;
    check(cudaMallocAsync(&memory, bytes, native(stream)), "allocating");
    return static_cast<std::byte*>(memory);
  }

  void release(std::byte* memory, Stream stream) override {
    const OnDevice current(device_);
    check(cudaFreeAsync(memory, native(stream)), "freeing");
  }

  void release_when_idle(std::byte* memory) override {
    const OnDevice current(device_);
    cudaDeviceSynchronize();
    cudaFree(memory);
  }

  void zero(void* device, std::size_t bytes, Stream stream) override {
    const OnDevice current(device_);
    check(cudaMemsetAsync(device, 0, bytes, native(stream)), "clearing");
  }

  // CUDA returns from a copy out of pageable memory once it has taken the bytes.
  void upload(void* device, const void* host, std::size_t bytes, Stream stream) override {
    const OnDevice current(device_);
    check(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, native(stream)),
          "uploading");
  }

  void download(void* host, const void* device, std::size_t bytes, Stream stream) override {
    const OnDevice current(device_);
    check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, native(stream)),
          "downloading");
    check(cudaStreamSynchronize(native(stream)), "waiting for the stream");
  }

  void launch(const StepLaunch& launch, i32 n_rows, Stream stream) override {
    start(launch, n_rows, launch.shape, stream);
  }

  void launch(const AmendLaunch& launch, i32 n_rows, Stream stream) override {
    start(launch, n_rows, {}, stream);
  }

  void launch(const RoundLaunch& launch, i32 n_rows, Stream stream) override {
    start(launch, n_rows, {}, stream);
  }

 private:
  // Makes a device current for a while, since the caller may have moved on to another.
  class OnDevice {
   public:
    explicit OnDevice(int device) : wanted_(device), before_(device) {
      cudaGetDevice(&before_);
      if (before_ != wanted_) cudaSetDevice(wanted_);
    }
    OnDevice(const OnDevice&) = delete;
    OnDevice& operator=(const OnDevice&) = delete;
    ~OnDevice() {
      if (before_ != wanted_) cudaSetDevice(before_);
    }

   private:
    int wanted_;
    int before_;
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
    cluster.val.clusterDim = {static_cast<unsigned>(shape.parts), 1, 1};
    return use(cudaLaunchConfig_t{
        .gridDim = {static_cast<unsigned>(shape.parts), static_cast<unsigned>(n_rows)},
        .blockDim = Hardware::kThreads,
        .dynamicSmemBytes = shape.shared_bytes,
        .stream = native(stream),
        .attrs = &cluster,
        .numAttrs = shape.clustered ? 1U : 0U});
  }

  // Fewer than the processors would suggest, since a cluster lies within one group of them.
  [[nodiscard]] i32 clusters_at_once(i32 parts) const {
    int count = 0;
    const Shape shape{.parts = parts, .clustered = true, .shared_bytes = limits_.shared_bytes};
    const cudaError_t error = configured(1, shape, nullptr, [&](const cudaLaunchConfig_t& config) {
      return cudaOccupancyMaxActiveClusters(&count, kernel<StepLaunch>, &config);
    });
    if (error != cudaSuccess) cudaGetLastError();
    return error == cudaSuccess ? count : 0;
  }

  template <class Launch>
  void start(const Launch& launch, i32 n_rows, const Shape& shape, Stream stream) const {
    const OnDevice current(device_);
    check(configured(n_rows, shape, stream,
                     [&](const cudaLaunchConfig_t& config) {
                       return cudaLaunchKernelEx(&config, kernel<Launch>, launch);
                     }),
          "launching");
  }

  int device_ = 0;
  Limits limits_;
};

}  // namespace

std::unique_ptr<Runtime> hardware_runtime() { return std::make_unique<HardwareRuntime>(); }

}  // namespace tokendraw::cuda
