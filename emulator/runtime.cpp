// The kernels on the host. Each launch plays another kind of GPU and runs its threads in another
// order, so that a test suite covers every shape. Fresh memory holds junk, as on a device.
#include "backend/cuda/host/runtime.h"

#include <cstring>

#include "backend/cuda/head/kernels.h"
#include "backend/cuda/kernels/kernels.h"
#include "emulator/emulated_block.h"
#include "numeric/standard_floats.h"

namespace tokendraw::cuda {
namespace {

thread_local Probe probe;

class EmulatedRuntime final : public Runtime {
 public:
  Limits limits() override {
    if (probe.blocks_per_row > 0) {
      Limits h100{.least_share = 1, .shared_bytes = 227 << 10, .has_clusters = true};
      h100.rows_at_once.at(static_cast<std::size_t>(probe.blocks_per_row)) = kMostRowsAtOnce;
      return h100;
    }
    const Block128 choice = next_random();
    Limits limits{
        .least_share = 1,
        .shared_bytes = static_cast<u32>(sizeof(Shared)) + (choice.b % 4 != 0 ? 1U << 17 : 0),
        .has_clusters = choice.c % 2 == 0,
        .most_groups_alone = static_cast<u16>(choice.d % 2 == 0 ? 0 : 32)};
    limits.rows_at_once[1 + choice.a % 4] = 4;
    limits.blocks_at_once = static_cast<i32>(1 + choice.d % 5);
    return limits;
  }

  std::byte* allocate(std::size_t bytes, Stream /*stream*/) override { return allocate_now(bytes); }

  std::byte* allocate_now(std::size_t bytes) override {
    void* memory = ::operator new(bytes, std::align_val_t{Arena::kAlignment});
    return static_cast<std::byte*>(std::memset(memory, kJunk, bytes));
  }

  void release(std::byte* memory, Stream /*stream*/) override { release_now(memory); }

  void release_now(std::byte* memory) override {
    ::operator delete(memory, std::align_val_t{Arena::kAlignment});
  }

  void zero(void* device, std::size_t bytes, Stream /*stream*/) override {
    std::memset(device, 0, bytes);
  }

  void upload(void* device, const void* host, std::size_t bytes, Stream /*stream*/) override {
    std::copy_n(static_cast<const std::byte*>(host), bytes, static_cast<std::byte*>(device));
  }

  void download(void* host, const void* device, std::size_t bytes, Stream stream) override {
    upload(host, device, bytes, stream);
  }

  void wait(Stream /*stream*/) override {}

  void launch(AnyLaunch launch, i32 n_rows, Stream /*stream*/) override {
    std::visit([&](const auto* chosen) { start(*chosen, n_rows, shape_of(*chosen)); }, launch);
  }

  // Any stream but the default one plays a graph that is captured and replayed at once.
  bool is_capturing(Stream stream) override { return stream != nullptr; }

 private:
  Block128 next_random() { return philox({n_random_++, 0, 0, 0}, 0); }

  template <class Launch>
  void start(const Launch& launch, i32 n_rows, const Shape& shape) {
    const StandardFloats standard;
    for (i32 index = 0; index < n_rows; ++index) {
      EmulatedRow row{fibers_, index, shape.shared_bytes,
                      std::vector<EmulatedRow::Block>(static_cast<std::size_t>(shape.n_blocks))};
      for (EmulatedRow::Block& block : row.blocks) {
        block.shared = Buffer(shape.shared_bytes);
        std::memset(block.shared.data(), kJunk, shape.shared_bytes);
      }
      EmulatedBlock::running = &row;
      fibers_.run(shape.n_blocks * EmulatedBlock::kThreads, next_random().a, [&] {
        run_block<EmulatedBlock>(launch);
        EmulatedBlock::end();
      });
      if (std::is_same_v<Launch, StepLaunch>) probe.last_step = row.counts;
      EmulatedBlock::running = nullptr;
    }
  }

  Fibers fibers_;
  // Shared, so that short-lived samplers do not all play the same GPU.
  static inline thread_local u32 n_random_ = 0;
};

}  // namespace

// The module's entry for the library. The caller owns the result.
extern "C" TOKENDRAW_API Runtime* tokendraw_new_emulated_runtime() { return new EmulatedRuntime; }

extern "C" TOKENDRAW_API Probe* tokendraw_emulator_probe() { return &probe; }

}  // namespace tokendraw::cuda
