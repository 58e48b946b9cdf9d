// Seeded output layers and hidden states that reach for the awkward cases.
#pragma once

#include "support/random_case.h"
#include "tokendraw/head.h"

namespace tokendraw::test {

// Like a model's: a few directions carry much of the logits, and some elements of a state are huge.
class RandomHead {
 public:
  // A plain one has no odd rows, biases, scale or soft cap.
  RandomHead(Random& random, std::int32_t n_vocab, std::int32_t width, bool is_plain = false);

  [[nodiscard]] OutputLayer layer() const;
  // With a calibration, and `base`'s other options.
  [[nodiscard]] HeadOptions options(HeadOptions base = {}) const;

  [[nodiscard]] std::vector<float> usual_state(Random& random) const;
  // Often a usual one. Otherwise it is far from them, zero, tiny or huge.
  [[nodiscard]] std::vector<float> any_state(Random& random) const;

  // In long double, and the sum of its terms' sizes.
  [[nodiscard]] std::pair<double, double> true_logit(std::span<const float> state, Token id) const;

  std::vector<float> bias;

 private:
  [[nodiscard]] std::vector<float> make_weights(Random& random, bool is_plain) const;

  std::int32_t n_vocab_;
  std::int32_t width_;
  std::int32_t stride_;
  std::vector<float> spreads_;  // of a state's elements
  std::vector<float> mean_;
  float scale_ = 1;
  float soft_cap_ = 0;
  Row weights_;
  std::vector<float> calibration_;
};

}  // namespace tokendraw::test
