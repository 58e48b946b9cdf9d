#pragma once

#include <memory>
#include <vector>

#include "api/sequence_impl.h"
#include "cpu/kernel.h"
#include "cpu/workers.h"
#include "cuda/staging.h"
#include "tokendraw/sampler.h"

namespace tokendraw {

struct Sampler::Impl {
  Impl(i32 largest_vocabulary, const SamplerOptions& options);

  // Throws Error where the row cannot be drawn from.
  void check(const Sequence& sequence, const Logits& logits, const DrawOptions& options) const;

  // The arguments have been checked.
  Draw run(int worker, Sequence& sequence, const Logits& logits, const u32* mask, const Task& task);

  i32 n_vocab;
  cpu::Kernel kernel;
  std::vector<cpu::Scratch> scratch;  // a worker each
  cpu::Workers workers;
  std::unique_ptr<cuda::Staging> device;  // null for the CPU
};

Task task_of(const DrawOptions& options);

}  // namespace tokendraw
