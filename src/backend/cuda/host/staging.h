#pragma once

#include "backend/cuda/host/device.h"
#include "tokendraw/sampler.h"

namespace tokendraw::cuda {

// Draws a row in host memory on a device, by copying everything there and back. The arguments have
// been checked.
class Staging {
 public:
  explicit Staging(Backend backend) : device_(1, 1, {.backend = backend}) {}

  Draw draw(Sequence& sequence, const Logits& logits, const DrawOptions& options,
            const Trial* proposal);
  // The drafts are one sequence's.
  void verify(Sequence& sequence, BatchDrafts drafts, Verification mode);

 private:
  Device device_;
};

}  // namespace tokendraw::cuda
