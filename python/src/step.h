#pragma once

#include <vector>

#include "arrays.h"
#include "tokendraw/device.h"

namespace tokendraw::python {

// One step's checked arguments, for the host or a device, and the arrays that they point into.
struct Step {
  DeviceStep arguments;
  std::int32_t n_vocab;
  std::vector<Input> arrays;
};

}  // namespace tokendraw::python
