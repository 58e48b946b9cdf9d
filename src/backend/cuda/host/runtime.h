// What the host side needs of a device: memory, copies and launches. Failures throw Error.
#pragma once

#include <array>
#include <memory>
#include <variant>

#include "backend/cuda/block/launch.h"
#include "backend/cuda/head/launch.h"
#include "backend/cuda/kernels/rounds.h"

namespace tokendraw::cuda {

// What decides a launch's shape.
struct Limits {
  // By the blocks to a row: how many rows run together with a processor for each block.
  std::array<i32, kMostBlocksPerRow + 1> rows_at_once{};
  i32 least_share = 0;  // bytes below which a block's share is not worth a split
  u32 shared_bytes = 0;
  bool has_clusters = false;
  i32 blocks_at_once = 1;       // of a small kernel, enough to fill the device
  u16 most_groups_alone = 512;  // as in Shape: eight octets for each thread of a block
};

using AnyLaunch =
    std::variant<const StepLaunch*, const PadLaunch*, const AmendLaunch*, const RoundLaunch*,
                 const ProductLaunch*, const QueryLaunch*, const BoundLaunch*, const SearchLaunch*>;

// Only a step shares a row among several blocks.
inline Shape shape_of(const StepLaunch& launch) { return launch.shape; }
Shape shape_of(const auto& /*launch*/) { return {.shared_bytes = sizeof(Shared)}; }

class Runtime {
 public:
  Runtime() = default;
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  virtual ~Runtime() = default;

  virtual Limits limits() = 0;

  // In the stream's order.
  virtual std::byte* allocate(std::size_t bytes, Stream stream) = 0;
  virtual void release(std::byte* memory, Stream stream) = 0;
  // Outside any stream.
  virtual std::byte* allocate_now(std::size_t bytes) = 0;
  // It never throws, nor disturbs a capture. For memory from allocate_now it waits for the work
  // that uses it; for other memory, that work must be over.
  virtual void release_now(std::byte* memory) = 0;

  virtual void zero(void* device, std::size_t bytes, Stream stream) = 0;
  // The host's memory may be reused as soon as it returns.
  virtual void upload(void* device, const void* host, std::size_t bytes, Stream stream) = 0;
  // Waits.
  virtual void download(void* host, const void* device, std::size_t bytes, Stream stream) = 0;

  virtual void wait(Stream stream) = 0;

  virtual void launch(AnyLaunch launch, i32 n_rows, Stream stream) = 0;
  // Whether a graph is recording the stream's work, in place of running it.
  virtual bool is_capturing(Stream stream) = 0;
};

// Throws where the build has no CUDA or the machine no GPU.
std::unique_ptr<Runtime> hardware_runtime();
std::unique_ptr<Runtime> emulated_runtime();

// Owns device memory.
class DeviceMemory {
 public:
  DeviceMemory() = default;
  DeviceMemory(Runtime& runtime, std::size_t bytes, Stream stream)
      : memory_(runtime.allocate(bytes, stream), Release{&runtime}), size_(bytes) {}
  DeviceMemory(Runtime& runtime, std::size_t bytes)
      : memory_(runtime.allocate_now(bytes), Release{&runtime}), size_(bytes) {}

  [[nodiscard]] std::byte* data() const { return memory_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }

  // Gives the memory back in the stream's order, if it was allocated so.
  void release(Stream stream) {
    if (memory_) memory_.get_deleter().runtime->release(memory_.release(), stream);
    size_ = 0;
  }

 private:
  struct Release {
    Runtime* runtime;
    void operator()(std::byte* memory) const { runtime->release_now(memory); }
  };

  std::unique_ptr<std::byte, Release> memory_{nullptr, Release{nullptr}};
  std::size_t size_ = 0;
};

}  // namespace tokendraw::cuda
