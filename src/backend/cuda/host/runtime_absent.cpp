// Linked in place of runtime.cu where nvcc is not found.
#include "backend/cuda/host/runtime.h"

namespace tokendraw::cuda {

std::unique_ptr<Runtime> hardware_runtime() {
  throw Error("backend: cuda is not in this build, which was made without nvcc");
}

}  // namespace tokendraw::cuda
