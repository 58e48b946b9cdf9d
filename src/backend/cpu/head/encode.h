// Fills a screen, once its coordinates and its size have been chosen.
#pragma once

#include "backend/cpu/head/basis.h"
#include "backend/cpu/head/kernel.h"
#include "backend/cpu/head/stored_screen.h"
#include "backend/cpu/workers.h"

namespace tokendraw::cpu {

// For normal values of deviation 1 and each number of bits: the step of the best uniform code, and
// its root mean square error (Max, "Quantizing for minimum distortion").
inline constexpr float kBestStep[kMostBits + 1] = {0,      1.596F, 0.996F, 0.586F,
                                                   0.335F, 0.188F, 0.104F};
inline constexpr float kCodeError[kMostBits + 1] = {1,      0.603F, 0.345F, 0.193F,
                                                    0.107F, 0.059F, 0.032F};

// What a screen is made of.
struct Material {
  const Matrix& weights;
  const float* bias;
  const HeadOptions& options;
  HeadKernel kernel;
  Workers& workers;
  i32 n_workers;
  // The rows that the screen bounds. The others, such as outliers, always get their exact logit.
  std::vector<bool> is_regular{};
  double longest_row = 0;         // of the regular ones
  std::vector<float> mean_row{};  // bf16 holds it exactly
  std::vector<float> centre{};    // the mean hidden state, with zeros up to padded_width

  void report(double done) const {
    if (options.progress) options.progress(done);
  }

  // Over the choice of rotation, a token's error exceeds this many deviations with a chance of at
  // most risk / n_vocab.
  [[nodiscard]] double deviations() const {
    return std::sqrt(2 * (std::log(weights.n_rows) - std::log(options.risk)));
  }

  // Whether the risk gives a smaller radius than certainty does.
  [[nodiscard]] bool takes_risk(i32 n_coded) const {
    return options.risk > 0 && deviations() < std::sqrt(n_coded - 1);
  }
};

// Reports its progress from `done` to `done_after`.
StoredScreen encode(const Material& material, const Transform& transform, const ScreenShape& shape,
                    double done, double done_after);

}  // namespace tokendraw::cpu
