// A graph tells the host which stages it ran through every candidate's probability. The note
// travels with the row, so it stays true for clones, for shared rows and for a sampler that was
// detached.
#pragma once

#include "api/split.h"

namespace tokendraw::llama {

inline float marker_of(split::StageSet done) { return -static_cast<float>(done); }

// None for a probability that is no marker.
inline split::StageSet stages_marked(float probability) {
  const bool marked = probability < 0 && probability > marker_of(split::set_of(Stage::mirostat_1));
  return marked ? static_cast<split::StageSet>(-probability) : 0;
}

}  // namespace tokendraw::llama
