#pragma once

#include "cuda/device.h"
#include "tokendraw/device.h"

namespace tokendraw {

struct DeviceSampler::Impl {
  i32 n_vocab;
  cuda::Device device;

  // Throws Error where the step cannot be launched.
  void check(const DeviceStep& step) const;
};

}  // namespace tokendraw
