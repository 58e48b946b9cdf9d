// What the emulator counts. A test finds it in the module, under the name kProbeSymbol.
#pragma once

namespace tokendraw::cuda {

// Of a row's first block, which no other block outlasts in a cluster.
struct StepCounts {
  int passes = 0;  // over the row's logits, with the first read
  int groups = 0;  // that those passes opened
  int barriers = 0;
  int cluster_barriers = 0;
};

// One for each thread.
struct Probe {
  // While it is above 0, every launch plays an H100 that gives a row so many blocks.
  int blocks_per_row = 0;
  StepCounts last_step;
};

inline constexpr const char* kProbeSymbol = "tokendraw_emulator_probe";

}  // namespace tokendraw::cuda
