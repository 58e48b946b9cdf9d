#pragma once

#include <vector>

#include "api/batch_impl.h"
#include "backend/cuda/host/device.h"
#include "tokendraw/plan.h"

namespace tokendraw {

// The arrays that a planned sampler lends to its caller. They lie in one block, on the host or on
// the device.
struct Lent {
  std::span<Draw> draws;
  std::span<Candidate> sets;
  std::span<std::byte> scratch;  // a device's

  // Returns the arena's size after each of the three.
  std::array<std::size_t, 3> place(Arena& arena, const Workload& workload, i32 n_vocab);
};

struct PlannedSampler::Impl {
  Workload workload;
  Plan plan;
  Lent lent;

  std::optional<Sampler> host;
  std::vector<Sequence> sequences;
  std::vector<BatchRow> rows;
  std::vector<Draft> drafts;
  Buffer host_memory;

  std::optional<DeviceSampler> device;
  cuda::DeviceMemory device_memory;
};

}  // namespace tokendraw
