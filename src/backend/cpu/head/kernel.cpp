#include "backend/cpu/head/kernel.h"

#include "backend/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/head/kernel.cpp"
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle): it includes this file again
#include <hwy/highway.h>

#include "backend/cpu/head/bounds-inl.h"
#include "backend/cpu/head/products-inl.h"

#if HWY_ONCE
namespace tokendraw::cpu {

std::span<const HeadKernel> head_kernels() {
#define TOKENDRAW_KERNEL(name, choose) \
  HeadKernel { name, choose(multiply), choose(query_of), choose(bound) }
  static const auto found =
      supported_kernels<HeadKernel>({TOKENDRAW_EACH_TARGET(TOKENDRAW_KERNEL)});
#undef TOKENDRAW_KERNEL
  return found;
}

}  // namespace tokendraw::cpu
#endif
