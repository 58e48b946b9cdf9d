#pragma once

#include <memory>
#include <span>

#include "tokendraw/sampler.h"

namespace tokendraw::cuda {

// Draws rows in host memory on a device, by copying everything there and back.
class Staging {
 public:
  explicit Staging(Backend backend);

  // The rows have been checked.
  void draw(std::span<BatchRow> rows);

 private:
  Backend backend_;
};

}  // namespace tokendraw::cuda
