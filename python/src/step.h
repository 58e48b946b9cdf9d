#pragma once

#include <optional>
#include <vector>

#include "arrays.h"
#include "tokendraw/device.h"
#include "tokendraw/head.h"

namespace tokendraw::python {

// One step's checked arguments, for the host or a device, and the arrays that they point into.
struct Step {
  BatchStep arguments;
  std::vector<Input> arrays;
  std::optional<std::int32_t> n_drafted;  // set for a proposal
};

// A step that accepts, in which row i has slot i. It has no outputs yet. With a head, the logits
// are its hidden states.
BatchStep step_of(std::int32_t n_vocab, Memory memory, const Input& logits, const Input& masks,
                  const Head* head = nullptr);

}  // namespace tokendraw::python
