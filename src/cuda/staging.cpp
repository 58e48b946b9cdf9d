#include "cuda/staging.h"

namespace tokendraw::cuda {

Staging::Staging(Backend backend) : backend_(backend) {
  throw Error("backend: this build has no CUDA back end");
}

void Staging::draw(std::span<BatchRow> /*rows*/) {}

}  // namespace tokendraw::cuda
