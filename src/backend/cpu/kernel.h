// The CPU back end: a step and the reading of a prompt, compiled for each vector target.
#pragma once

#include <span>
#include <string_view>

#include "backend/cpu/scratch.h"
#include "engine/screen/search.h"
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

struct Digest {
  u64 hash;     // as hash_of gives it
  u32 largest;  // id; a negative one counts as larger than any other
};

struct Kernel {
  std::string_view name;
  Draw (*run)(Scratch& scratch, const Job& job);
  // One round of the search on a screened row. The job's task has been resolved.
  Search (*search)(Scratch& scratch, const Job& job, const ScreenPlan& plan, const Search& search);
  // For tokens of which the first stands at `position`.
  Digest (*digest)(std::span<const Token> tokens, i32 position);
};

// Those that this processor runs, best first.
std::span<const Kernel> kernels();

}  // namespace tokendraw::cpu
