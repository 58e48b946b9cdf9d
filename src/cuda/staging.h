#pragma once

#include "cuda/device.h"
#include "tokendraw/sampler.h"

namespace tokendraw::cuda {

// Draws a row in host memory on a device, by copying everything there and back.
class Staging {
 public:
  explicit Staging(Backend backend) : device_(1, {.backend = backend}) {}

  // The arguments have been checked.
  Draw draw(Sequence& sequence, const Logits& logits, const DrawOptions& options,
            const Trial* proposal = nullptr);
  Verdict verify(const Draft& draft, Verification mode);

 private:
  Device device_;
  DeviceMemory memory_;
};

}  // namespace tokendraw::cuda
