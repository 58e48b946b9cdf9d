#pragma once

#include "support/observation.h"

namespace tokendraw::test {

// A sampler for each vector target, and one for emulated CUDA.
class EveryBackend {
 public:
  explicit EveryBackend(std::int32_t n_vocab)
      : emulated_(n_vocab, {.backend = Backend::cuda_emulated}) {
    for (const std::string_view simd : simd_targets()) {
      targets_.emplace_back(n_vocab, SamplerOptions{.simd = std::string(simd)});
    }
  }

  Sampler& best() { return targets_.front(); }

  // The emulator is slow, so it gets the cases whose seed is a multiple of 16.
  std::string disagreement(const Case& given) {
    std::string found = given.seed % 16 == 0 ? difference(given, emulated_, best()) : "";
    for (Sampler& other : std::span(targets_).subspan(1)) found += difference(given, other, best());
    return found;
  }

 private:
  std::vector<Sampler> targets_;
  Sampler emulated_;
};

}  // namespace tokendraw::test
