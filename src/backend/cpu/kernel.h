// The CPU back end: one function, compiled for each vector target.
#pragma once

#include <span>
#include <string_view>

#include "backend/cpu/scratch.h"
#include "engine/step.h"
#include "tokendraw/sampler.h"

namespace tokendraw::cpu {

struct Job {
  const Logits& logits;
  std::span<const u32> mask;  // as DrawOptions::mask
  const Program& program;
  const StepPlan& plan;
  SequenceState& sequence;
  const Task& task;
};

struct Kernel {
  std::string_view name;
  Draw (*run)(Scratch& scratch, const Job& job);
};

// Those that this processor runs, best first.
std::span<const Kernel> kernels();

}  // namespace tokendraw::cpu
