#pragma once

#include <optional>
#include <vector>

#include "arrays.h"
#include "tokendraw/device.h"

namespace tokendraw::python {

// One step's checked arguments, for the host or a device, and the arrays that they point into.
struct Step {
  DeviceStep arguments;
  std::int32_t n_vocab;
  std::vector<Input> arrays;
  std::optional<std::int32_t> n_drafted;  // set for a proposal
};

// A step that accepts, in which row i has slot i. It has no outputs yet.
Step step_of(std::int32_t n_vocab, Memory memory, const Input& logits, const Input& masks);

// The library takes a stride of 0 to mean dense rows.
void refuse_shared_rows(const auto& arguments, std::int64_t n_rows) {
  const bool shared = arguments.row_stride == 0 || (arguments.masks && arguments.mask_stride == 0);
  if (n_rows > 1 && shared) throw Error("these rows of logits or masks may not share memory");
}

}  // namespace tokendraw::python
