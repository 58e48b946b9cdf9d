// How much memory a sampler needs, known to the byte before any is allocated. docs/memory.md is the
// manual.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "tokendraw/speculate.h"

namespace tokendraw {

// A drafter samples one output for each sequence at a time, even with a multi-token head. A target
// samples draft_length + 1; plain decoding is a target with no draft.
enum class Role : std::uint8_t { draft, target };

// What a sampler must serve. The engine's batch size is no part of it.
struct Workload {
  Role role = Role::target;
  std::int32_t sequences = 1;
  std::int32_t draft_length = 0;
  Verification verification = Verification::shared_noise;
  std::int32_t set_size = 256;  // for block verification: entries in a draft token's set
  std::int32_t context = 4096;  // tokens of history that each sequence reserves
  SamplerOptions sampler;
  std::optional<std::size_t> budget;  // bytes, host and device together
  const Head* head = nullptr;         // that the rows will come from
};

struct Plan {
  struct Part {
    std::string_view name;
    std::size_t host_bytes = 0;
    std::size_t device_bytes = 0;
  };

  std::int64_t outputs = 0;  // the rows of logits that one call may bring
  std::array<Part, 6> parts;
  std::size_t host_bytes = 0;
  std::size_t device_bytes = 0;

  [[nodiscard]] std::size_t total_bytes() const { return host_bytes + device_bytes; }
};

// The size of a PlannedSampler and all that it and the head allocate. It needs no GPU. Throws
// Error, with both numbers, where the plan is over the budget.
TOKENDRAW_API Plan plan_memory(const Request& request, const Workload& workload);

// The most sequences with which the workload fits `budget` bytes. It may be 0.
TOKENDRAW_API std::int32_t most_sequences(const Request& request, Workload workload,
                                          std::size_t budget);

// A sampler with its sequences and buffers, all allocated when it is made. A call with more outputs
// than the plan's, or a history past the context, throws Error with both numbers.
class TOKENDRAW_API PlannedSampler {
 public:
  PlannedSampler(const Request& request, const Workload& workload);
  PlannedSampler(const PlannedSampler&) = delete;
  PlannedSampler(PlannedSampler&& other) noexcept;
  PlannedSampler& operator=(const PlannedSampler&) = delete;
  PlannedSampler& operator=(PlannedSampler&& other) noexcept;
  ~PlannedSampler();

  [[nodiscard]] const Plan& plan() const;
  // Room for a Draw for each output, and for a target's sets: sequences * draft_length * set_size
  // entries. With a CUDA back end both are in device memory.
  [[nodiscard]] std::span<Draw> draws() const;
  [[nodiscard]] std::span<Candidate> sets() const;

  // On the CPU. Sequence i starts empty, with stream i.
  [[nodiscard]] Sequence& sequence(std::int32_t index) const;
  // Room for a batch: one of each for each sequence.
  [[nodiscard]] std::span<BatchRow> rows() const;
  [[nodiscard]] std::span<Draft> drafts() const;
  void sample(std::span<BatchRow> rows);
  void propose(std::span<BatchRow> rows, std::int32_t n_drafted);
  void verify(std::span<Draft> drafts);

  // With a CUDA back end. Slot i starts as sequence i would, and these calls bring the scratch.
  [[nodiscard]] DeviceSampler& device() const;
  void step(DeviceStep step);
  void propose(DeviceStep step, std::int32_t n_drafted);
  void verify(DeviceDrafts drafts);

 private:
  struct Impl;
  friend Plan plan_memory(const Request& request, const Workload& workload);

  std::unique_ptr<Impl> impl_;
};

}  // namespace tokendraw
