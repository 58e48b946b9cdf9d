#include "support/random_head.h"

#include <algorithm>

namespace tokendraw::test {
namespace {

std::vector<float> normals(Random& random, std::size_t count, double spread) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random.normal() * spread);
  return values;
}

}  // namespace

RandomHead::RandomHead(Random& random, std::int32_t n_vocab, std::int32_t width, bool is_plain)
    : n_vocab_(n_vocab),
      width_(width),
      stride_(width + random.pick({0, 0, 3})),
      spreads_(normals(random, width, 1)),
      mean_(normals(random, width, 2)),
      weights_(
          make_weights(random, is_plain),
          {.type = random.pick({DType::f32, DType::f16, DType::bf16}), .offset = random.below(2)}) {
  for (int i = 0; i < 4; ++i) spreads_[random.below(width)] *= 8;
  mean_[random.below(width)] = 100;
  for (int i = is_plain ? 200 : random.pick({1, 30, 200, 200}); i > 0; --i) {
    const std::vector<float> state = usual_state(random);
    calibration_.insert(calibration_.end(), state.begin(), state.end());
  }
  if (is_plain) return;
  if (random.chance(0.3)) scale_ = random.pick({0.0625F, 0.7F, 5.0F});
  if (random.chance(0.2)) soft_cap_ = random.pick({3.0F, 30.0F});
  if (random.chance(0.5)) return;
  bias = normals(random, n_vocab, 1);
  for (int i = random.below(4); i > 0; --i)
    bias[random.below(n_vocab)] = random.pick({25.0F, 25.0F, -1e30F, -kInf, -kInf, 1e4F});
  if (random.chance(0.05)) bias[random.below(n_vocab)] = random.pick({kInf, kNaN});
}

std::vector<float> RandomHead::make_weights(Random& random, bool is_plain) const {
  std::vector<float> weights =
      normals(random, std::size_t{1} * n_vocab_ * stride_, 1 / std::sqrt(width_));
  const auto row = [&](Token id) {
    return std::span(weights).subspan(std::size_t{1} * id * stride_, width_);
  };
  for (Token id = 0; id < n_vocab_; ++id)
    std::fill(row(id).end(), row(id).end() + (stride_ - width_), kNaN);
  if (is_plain) return weights;
  // Copies of a few rows tie wherever a cut falls.
  for (int i = random.pick({0, 10, n_vocab_ / 2}); i > 0; --i) {
    const Token copy = random.below(n_vocab_);
    if (copy >= 40) std::ranges::copy(row(random.below(40)), row(copy).begin());
  }
  for (int i = random.pick({0, 0, 5, n_vocab_ / 3}); i > 0; --i)
    std::ranges::fill(row(random.below(n_vocab_)), 0);
  for (int i = random.pick({0, 0, 0, 3}); i > 0; --i) {
    const float factor = random.pick({1e-30F, 3.0F, 1e3F});
    for (float& weight : row(random.below(n_vocab_))) weight *= factor;
  }
  if (random.chance(0.03)) row(random.below(n_vocab_))[0] = random.pick({kInf, kNaN});
  return weights;
}

OutputLayer RandomHead::layer() const {
  const Logits all = weights_.logits();
  return {.weights = all.data,
          .n_vocab = n_vocab_,
          .width = width_,
          .type = all.type,
          .row_bytes = static_cast<std::int64_t>(stride_ * size_of(all.type)),
          .bias = bias.empty() ? nullptr : bias.data(),
          .scale = scale_,
          .soft_cap = soft_cap_};
}

HeadOptions RandomHead::options(HeadOptions base) const {
  base.calibration = [this] { return calibration_; };
  return base;
}

std::vector<float> RandomHead::usual_state(Random& random) const {
  std::vector<float> state = normals(random, width_, 1);
  for (std::int32_t k = 0; k < width_; ++k) state[k] = state[k] * spreads_[k] + mean_[k];
  return state;
}

std::vector<float> RandomHead::any_state(Random& random) const {
  if (random.chance(0.7)) return usual_state(random);
  if (random.chance(0.1)) return mean_;
  std::vector<float> state =
      normals(random, width_, random.pick({0.0, 1e-40, 1e-20, 1.0, 3.0, 50.0, 1e12, 1e37}));
  if (random.chance(0.2)) state[random.below(width_)] = 1e4F;
  return state;
}

std::pair<double, double> RandomHead::true_logit(std::span<const float> state, Token id) const {
  long double sum = bias.empty() ? 0 : bias[id];
  long double size = std::fabs(sum);
  for (std::int32_t k = 0; k < width_; ++k) {
    const long double term = 1.0L * weights_.values()[std::size_t{1} * id * stride_ + k] * state[k];
    sum += term;
    size += std::fabs(term);
  }
  sum *= scale_;
  return {soft_cap_ > 0 ? soft_cap_ * std::tanh(sum / soft_cap_) : sum, size * scale_ + soft_cap_};
}

}  // namespace tokendraw::test
