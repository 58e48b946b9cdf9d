// The vector targets that kernels are compiled for, and the choice among them. It comes before
// Highway's headers.
#pragma once

// One target for each width that matters. The shifted bit is NEON without AES in newer Highway.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | (HWY_NEON << 1) | HWY_EMU128 | HWY_SCALAR))
#define HWY_COMPILE_ALL_ATTAINABLE

#include <hwy/targets.h>

#include <span>
#include <string>
#include <vector>

#include "tokendraw/types.h"

#ifdef HWY_NEON_WITHOUT_AES
#define TOKENDRAW_PLAIN_NEON(make) \
  {HWY_NEON_WITHOUT_AES, make("neon", HWY_CHOOSE_NEON_WITHOUT_AES)},
#else
#define TOKENDRAW_PLAIN_NEON(make)
#endif

// The argument of supported_kernels. make(name, choose) makes a kernel, where choose(function) is
// that function for the target, or null.
#define TOKENDRAW_EACH_TARGET(make)                                                       \
  {HWY_AVX3, make("avx512", HWY_CHOOSE_AVX3)}, {HWY_AVX2, make("avx2", HWY_CHOOSE_AVX2)}, \
      {HWY_NEON, make("neon", HWY_CHOOSE_NEON)}, TOKENDRAW_PLAIN_NEON(make) {             \
    HWY_EMU128 | HWY_SCALAR, make("portable", HWY_CHOOSE_FALLBACK)                        \
  }

namespace tokendraw::cpu {

// Those that were compiled and that this processor runs, best first.
template <class Kernel>
std::vector<Kernel> supported_kernels(std::initializer_list<std::pair<std::int64_t, Kernel>> all) {
  std::vector<Kernel> found;
  for (const auto& [target, kernel] : all) {
    const bool runs = (HWY_TARGETS & hwy::SupportedTargets() & target) != 0;
    if (runs && (found.empty() || found.back().name != kernel.name)) found.push_back(kernel);
  }
  return found;
}

// An empty name is the best. Throws Error where this processor has no such target.
template <class Kernel>
Kernel kernel_named(std::span<const Kernel> kernels, std::string_view name) {
  std::string known;
  for (const Kernel& kernel : kernels) {
    if (name.empty() || name == kernel.name) return kernel;
    known += (known.empty() ? "" : ", ") + std::string(kernel.name);
  }
  throw Error("simd: \"" + std::string(name) + "\" is not a target of this processor (" + known +
              ")");
}

}  // namespace tokendraw::cpu
