// Everything that a draw gives, and whether two draws gave the same bits.
#pragma once

#include <string>

#include "support/random_case.h"

namespace tokendraw::test {

// Which outputs to ask for.
struct Asked {
  int kept = 0;
  bool processed = false;
  LogProbs logprobs = LogProbs::none;
  int top = 0;

  static Asked everything(std::int32_t n_vocab) { return {n_vocab, true, LogProbs::final, 5}; }
  // Any mix, with buffers that may be too short for what there is.
  static Asked at_random(Random& random, std::int32_t n_vocab);
};

class Observation {
 public:
  // Makes the buffers, each with a guard cell behind it.
  Observation(const Asked& asked, std::int32_t n_vocab);

  // Options that fill this observation.
  DrawOptions options(const Row& row);

  [[nodiscard]] std::span<const Candidate> kept() const;
  [[nodiscard]] std::span<const Candidate> top() const;
  [[nodiscard]] std::span<const float> processed() const;
  [[nodiscard]] bool guards_hold() const;

  Draw draw;

 private:
  LogProbs logprobs_;
  std::vector<Candidate> kept_;
  std::vector<Candidate> top_;
  std::vector<float> processed_;
};

// Draws without accepting.
Observation observe(Sampler& sampler, Sequence& sequence, const Row& row, const Asked& asked);

// These name the first difference, and give "" where there is none.
std::string difference(const Observation& actual, const Observation& expected);
std::string difference(std::span<const Draw> actual, std::span<const Draw> expected);
std::string difference(std::span<const Candidate> actual, std::span<const Candidate> expected);
// Runs the case on both samplers. Each step is drawn with every output, with some and with none.
std::string difference(const Case& given, Sampler& actual, Sampler& expected);

}  // namespace tokendraw::test
