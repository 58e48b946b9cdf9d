// The host's side of the back end: a table of sequences on a device, and launches over it.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "backend/cuda/host/runtime.h"
#include "backend/slot_store.h"

namespace tokendraw::cuda {

// Arguments have been checked.
class Device final : public SlotStore {
 public:
  Device(i32 n_vocab, i32 n_slots, const BatchOptions& options);

  // The kinds of device memory that there are, and the host's.
  static std::size_t table_bytes(i32 n_slots);
  static std::size_t sequence_bytes(const Request& request, i32 capacity);
  static std::size_t shared_bytes(const Request& request);  // once for all its sequences
  static std::size_t scratch_bytes(i32 n_vocab, i32 n_rows);
  static std::size_t verify_scratch_bytes(i32 n_vocab, i32 n_sequences);
  static std::size_t host_bytes(i32 n_slots);

  void join(i32 slot, const Sequence& sequence, Stream stream) override;
  void leave(i32 slot, Stream stream) override;
  [[nodiscard]] const Request* request_in(i32 slot) const override;
  Sequence read(i32 slot, Stream stream) override;

  void step(const BatchStep& step, const Trial* proposal) override;
  void verify(const BatchDrafts& drafts, Verification mode) override;
  void roll_back(i32 slot, i32 count, Stream stream) override;
  void accept(const Token* tokens, const i32* slots, i32 n_rows, Stream stream) override;

  // Copies a sequence to a slot as it is, and back into one of the same request and capacity. The
  // request may have any vocabulary, which the steps that follow then have.
  void upload(i32 slot, const Sequence& sequence, bool grows, Stream stream);
  void download(i32 slot, Sequence& sequence, Stream stream);

  [[nodiscard]] Runtime& runtime() const { return *runtime_; }

 private:
  static constexpr i64 kNever = INT64_MAX;

  // The device's copy of a table that requests share, such as a vocabulary's texts. One of the
  // residents that use it owns the memory, and hands it on when it leaves.
  struct SharedTable {
    Words words;
    const i32* address = nullptr;
    DeviceMemory memory;
  };

  using SharedTables = std::array<SharedTable, kTextTables>;

  struct Resident {
    Request request;
    i32 capacity;
    bool capacity_was_given;
    bool can_rewind;
    bool weighs;
    i64 full_at;  // the first value of clock_ at which its history could be full
    DeviceMemory memory;
    SharedTables tables;
  };

  // Of any resident, or null.
  SharedTable* find_table(const Words& words);
  // Uploads those that no resident has.
  SharedTables share_tables(const Request& request, Stream stream);
  void replace(i32 slot, std::optional<Resident> next, Stream stream);
  // From now on a graph may advance the sequences unseen. Throws Error where one would then need
  // a capacity that it was not given.
  void expect_replays();
  // Grows the histories that `count` more tokens could overfill.
  void make_room(i32 count, Stream stream);

  [[nodiscard]] Shape shape_for(DType type, i32 n_rows) const;
  [[nodiscard]] StepLaunch launch_of(const BatchStep& given) const;
  template <class Launch>
  void launch_rows(Launch launch, i32 n_rows, Stream stream);

  std::unique_ptr<Runtime> runtime_;
  i32 n_vocab_;
  BatchOptions options_;
  Slots slots_;
  u32* arrivals_ = nullptr;
  i32 n_weighing_ = 0;
  std::vector<std::optional<Resident>> residents_;
  // The host does not see which slots a step advances, so it counts the most that any can have.
  i64 clock_ = 0;
  i64 first_full_at_ = kNever;
  bool expects_replays_ = false;
  // Every launch uses it, so freeing it waits for them all. It comes last, to be freed first.
  DeviceMemory table_;
};

}  // namespace tokendraw::cuda
