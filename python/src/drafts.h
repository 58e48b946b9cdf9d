#pragma once

#include <string_view>

#include "step.h"
#include "tokendraw/speculate.h"

namespace tokendraw::python {

// One round's checked arguments, for the host or a device. Every sequence has draft_length + 1
// rows.
struct Drafts {
  BatchDrafts arguments;
  Verification mode;
  std::vector<Input> arrays;
};

Verification verification_named(std::string_view name);

}  // namespace tokendraw::python
