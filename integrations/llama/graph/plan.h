// Which of a request's stages a graph takes on.
#pragma once

#include <vector>

#include "graph/cuts.h"
#include "tokendraw/split.h"

namespace tokendraw::llama {

// A graph takes the start of a request: sparse edits, then cuts and temperature, up to the last
// cut. A temperature only steers the cuts after it: the host applies it to the survivors, so that
// their probabilities are the CPU's to the bit.
struct Plan {
  std::size_t n_stages = 0;  // 0: nothing would narrow the row
  std::size_t n_edits = 0;
  std::vector<Cut> cuts;
  split::StageSet done = 0;  // what the host must not run again
};

struct PlanLimits {
  std::size_t n_stages = SIZE_MAX;
  std::int32_t edits = kMaxVocabulary;  // in one stage
  bool history = true;                  // whether the history is known when the graph runs
};

Plan plan_operators(const Request& request, const PlanLimits& limits);

// For tokendraw's own kernels: the edits and the first cut at a count. On the host's own processor
// nothing else makes the row shorter, and a stage costs the same before the copy as after it.
Plan plan_own_operator(const Request& request, PlanLimits limits);

}  // namespace tokendraw::llama
