// The loops that programs run around a llama_sampler, for the adapter's tests and the drop-in's.
#pragma once

#include <llama-cpp.h>

#include <cmath>
#include <random>
#include <vector>

#include "llama/arrays.h"

namespace tokendraw::test {

// Speculation by rejection, with a drafter that always proposes the likeliest token. The sampler
// draws at every position, but the token that it must accept is often another one. Returns the
// accepted tokens' mean surprise, in bits.
inline double surprise_under_rejection(llama_sampler* sampler, std::int32_t n_vocab) {
  constexpr int kSteps = 3000;
  std::vector<float> row(n_vocab);
  for (Token id = 0; id < n_vocab; ++id) row[id] = -1.1F * std::log(static_cast<float>(id + 1));
  std::mt19937 random(1);
  double surprise = 0;
  for (int step = 0; step < kSteps; ++step) {
    // Keeping token 0 with its own probability, and otherwise drawing from the rest, is one draw
    // from the whole distribution that ignores the sampler's.
    const Outcome outcome = applied(sampler, row);
    double left = static_cast<double>(random()) * 0x1p-32;
    auto chosen = outcome.kept.begin();
    while ((left -= chosen->second) > 0 && std::next(chosen) != outcome.kept.end()) ++chosen;
    llama_sampler_accept(sampler, chosen->first);
    surprise -= std::log2(chosen->second) / kSteps;
  }
  return surprise;
}

}  // namespace tokendraw::test
