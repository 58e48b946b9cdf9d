// A Batch on a CUDA device. docs/cuda.md is the manual.
#pragma once

#include <string>

#include "tokendraw/batch.h"

namespace tokendraw {

using DeviceStep = BatchStep;

struct DeviceOptions {
  Backend backend = Backend::cuda;
  std::int32_t blocks_per_row = 0;
};

class DeviceSampler : public Batch {
 public:
  DeviceSampler(std::int32_t n_vocab, std::int32_t n_slots, const DeviceOptions& options = {})
      : Batch(n_vocab, n_slots,
              {.backend = options.backend, .blocks_per_row = options.blocks_per_row}) {}
};

// Why this build cannot run on the current CUDA device. Empty where it can.
TOKENDRAW_API std::string cuda_problem();

}  // namespace tokendraw
