// The host's side of the back end: a table of sequences on a device, and launches over it.
#pragma once

#include <optional>
#include <vector>

#include "api/sequence_impl.h"
#include "cuda/runtime.h"

namespace tokendraw::cuda {

// A sequence's block of device memory.
struct SlotArrays {
  i32* pool;
  i32* breakers;
  u32* spare;

  // The state's arrays come first, as they lie on the host.
  SlotArrays(Arena& arena, SequenceState& state, const Request::Impl& request);
};

// Arguments have been checked. Slots may hold requests of different vocabulary sizes.
class Device {
 public:
  Device(i32 n_slots, const DeviceOptions& options);

  // The three kinds of device memory that there are.
  static std::size_t table_bytes(i32 n_slots);
  static std::size_t sequence_bytes(const Request& request, i32 capacity);
  static std::size_t scratch_bytes(i32 n_vocab, i32 n_rows);
  static std::size_t verify_scratch_bytes(i32 n_vocab, i32 n_sequences);
  static std::size_t host_bytes(i32 n_slots);

  void join(i32 slot, const Sequence& sequence, Stream stream);
  void leave(i32 slot, Stream stream);
  [[nodiscard]] bool is_empty(i32 slot) const;
  Sequence read(i32 slot, Stream stream);
  // Into a sequence of the same request and capacity.
  void read(i32 slot, Sequence& sequence, Stream stream);

  void step(const DeviceStep& step, i32 n_vocab, const Trial* proposal = nullptr);
  void verify(const DeviceDrafts& drafts, Verification mode, i32 n_vocab);
  void amend(AmendLaunch launch, i32 n_rows, Stream stream);

  [[nodiscard]] Runtime& runtime() const { return *runtime_; }
  [[nodiscard]] i32 n_slots() const { return slots_.count; }

 private:
  struct Resident {
    Request request;
    i32 capacity;
    bool weighs;
    DeviceMemory memory;
  };

  void evict(i32 slot, Stream stream);

  [[nodiscard]] Shape shape_for(i32 n_vocab, DType type, i32 n_rows) const;
  [[nodiscard]] StepLaunch launch_of(const DeviceStep& step, i32 n_vocab) const;
  template <class Launch>
  void launch_rows(Launch launch, i32 n_rows, Stream stream);
  std::optional<Resident>& resident(i32 slot) { return residents_[static_cast<std::size_t>(slot)]; }

  std::unique_ptr<Runtime> runtime_;
  i32 forced_parts_;
  DeviceMemory table_;
  Slots slots_;
  u32* arrivals_ = nullptr;
  i32 n_weighing_ = 0;
  std::vector<std::optional<Resident>> residents_;
};

template <class Launch>
void Device::launch_rows(Launch launch, i32 n_rows, Stream stream) {
  for (launch.first_row = 0; launch.first_row < n_rows; launch.first_row += kMostRowsAtOnce) {
    runtime_->launch(launch, lesser(n_rows - launch.first_row, kMostRowsAtOnce), stream);
  }
}

}  // namespace tokendraw::cuda
