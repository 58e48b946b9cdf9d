#include "backend/cpu/head/build.h"

#include <algorithm>
#include <numeric>
#include <thread>

#include "backend/cpu/head/encode.h"
#include "backend/cpu/head/norms.h"
#include "backend/cpu/head/row.h"
#include "backend/cpu/targets.h"
#include "engine/screen/search.h"
#include "numeric/standard_floats.h"

namespace tokendraw::cpu {
namespace {

constexpr i32 kLeastWidth = 2 * kLeading;
constexpr double kLongestRow = 0x1p20;
constexpr double kLongestState = 0x1p40;
// The states that are kept out of the calibration, to judge the screens by.
constexpr std::size_t kMostTrials = 32;
// The chain that screens are judged by.
constexpr i32 kUsualTopK = 40;
constexpr float kUsualMinP = 3;  // as a distance from the best logit
constexpr double kUsualTemperature = 0.8;

// In falling order.
std::vector<float> best_of(std::span<const float> logits, i32 count) {
  std::vector<float> best(lesser<std::size_t>(count, logits.size()));
  std::ranges::partial_sort_copy(logits, best, std::greater());
  return best;
}

// Takes the mean out of the vectors, and returns it. `round` is applied to the mean first.
std::vector<float> centre(std::vector<float>& vectors, i32 width, float (*round)(float)) {
  std::vector<double> sums(width);
  for (std::size_t i = 0; i < vectors.size(); ++i) sums[i % width] += vectors[i];
  std::vector<float> mean(width);
  for (i32 k = 0; k < width; ++k)
    mean[k] = round(static_cast<float>(sums[k] * width / std::ssize(vectors)));
  for (std::size_t i = 0; i < vectors.size(); ++i) vectors[i] -= mean[i % width];
  return mean;
}

class ScreenBuilder {
 public:
  ScreenBuilder(const Matrix& weights, const Finish& finish, const HeadOptions& options)
      : n_vocab_(weights.n_rows),
        width_(weights.width),
        finish_{finish.bias, finish.scale},
        n_workers_(greater(static_cast<i32>(std::thread::hardware_concurrency()), 1)),
        workers_(n_workers_),
        material_{weights,  finish.bias, options, kernel_named(head_kernels(), options.simd),
                  workers_, n_workers_} {}

  StoredScreen build(std::span<const float> given) {
    material_.report(0);
    std::vector<float> states = split_off_trials(given);
    find_regular_rows();
    if (states.empty() || sample_.empty()) return {};
    material_.centre = centre(states, width_, [](float mean) { return mean; });
    material_.centre.resize(padded_width(width_));
    std::vector<float> rows(sample_.size() * width_);
    for (std::size_t i = 0; i < sample_.size(); ++i)
      material_.weights.read(sample_[i], &rows[i * width_]);
    material_.mean_row = centre(rows, width_, [](float mean) { return widen_bf16(to_bf16(mean)); });
    compute_trial_logits();
    material_.report(0.1);
    const Basis basis(width_, states, rows);
    material_.report(0.4);
    return material_.options.draft ? for_drafts(basis) : with_bounds(basis, rows);
  }

 private:
  // Of the weights' bytes. Scattered rows take longer to read than their bytes would suggest.
  [[nodiscard]] float share_read(const ScreenShape& shape, double share_exact) const {
    const double bytes =
        1.0 * shape.n_groups() * shape.group_bytes() + 2.0 * shape.n_coordinates() * width_;
    const auto all = static_cast<double>(n_vocab_ * material_.weights.row_size());
    return static_cast<float>(bytes / all + 2.5 * share_exact);
  }

  // Returns the states to calibrate on.
  std::vector<float> split_off_trials(std::span<const float> given) {
    const std::size_t count = given.size() / width_;
    const std::size_t spacing = greater<std::size_t>(count / kMostTrials, 8);
    std::vector<float> states;
    for (std::size_t i = 0; i < count; ++i) {
      const std::span state = given.subspan(i * width_, width_);
      if (!(norm_of(state) < kLongestState)) continue;
      const bool is_trial = i % spacing == spacing - 1 && trials_.size() < kMostTrials;
      if (is_trial || (trials_.empty() && count < 2 * spacing)) {
        HeadRow& row = trials_.emplace_back();
        memory_.push_back(buffer_for([&](Arena& arena) { row.place(arena, n_vocab_, width_); }));
        row.load(state.data(), DType::f32, width_);
      }
      if (!is_trial) states.insert(states.end(), state.begin(), state.end());
    }
    return states;
  }

  // One huge row would spoil the error terms that all the rows share.
  void find_regular_rows() {
    std::vector<double> norms(n_vocab_);
    std::vector<float> rows(i64{n_workers_} * width_);
    workers_.run(ceil_div(n_vocab_, kGroupSize), [&](int worker, std::size_t group) {
      const StandardFloats standard;
      const std::span row(&rows[i64{worker} * width_], width_);
      const auto first = static_cast<Token>(group * kGroupSize);
      for (Token id = first; id < lesser(first + kGroupSize, n_vocab_); ++id) {
        material_.weights.read(id, row.data());
        const double norm = norm_of(row);
        const bool has_bound = material_.bias == nullptr || material_.bias[id] < kInfinity;
        norms[id] = has_bound && norm < kLongestRow ? norm : kInfinity;
      }
    });
    std::vector<double> ranked = norms;
    const auto typical = ranked.begin() + i64{n_vocab_} * 9 / 10;
    std::ranges::nth_element(ranked, typical);
    const double limit = material_.options.draft ? kLongestRow : lesser(4 * *typical, kLongestRow);
    const i32 spacing = greater(n_vocab_ / greater(4096, 2 * width_), 1);
    for (Token id = 0, n_regular = 0; id < n_vocab_; ++id) {
      material_.is_regular.push_back(norms[id] <= limit);
      if (norms[id] > limit) continue;
      material_.longest_row = greater(material_.longest_row, norms[id]);
      if (n_regular++ % spacing == 0) sample_.push_back(id);
    }
  }

  // A NaN counts as banned.
  void compute_trial_logits() {
    trial_logits_.assign(trials_.size(), std::vector<float>(n_vocab_));
    std::vector<const float*> states;
    std::vector<float*> outputs;
    for (std::size_t t = 0; t < trials_.size(); ++t) {
      states.push_back(trials_[t].state);
      outputs.push_back(trial_logits_[t].data());
    }
    std::vector<float> decoded(decoding_room(material_.weights));
    material_.kernel.multiply({material_.weights, states, outputs.data(), nullptr, 0, n_vocab_,
                               decoded.data(), &finish_});
    for (std::vector<float>& row : trial_logits_) std::ranges::replace_if(row, is_nan, -kInfinity);
  }

  // Takes the number of bits with which steps are expected to read the fewest bytes.
  StoredScreen with_bounds(const Basis& basis, std::span<const float> rows) {
    ScreenShape shape{n_vocab_, width_, width_ - kLeading};
    const Transform transform = basis.transform(shape.n_coded);
    if (transform.forward.empty()) return {};
    const std::vector<double> depths = depths_of_sample(transform, rows);
    // The coded coordinates' own rounding, and text unlike the calibration's, widen the radius.
    double widening = 1.25;
    if (material_.takes_risk(shape.n_coded))
      widening *= material_.deviations() / std::sqrt(shape.n_coded);
    float least = kInfinity;
    for (ScreenShape tried = shape; ++tried.bits <= kMostBits;) {
      const double error = kCodeError[tried.bits];
      const double radius = widening * error / std::sqrt(1 - error * error);
      const auto n_exact =
          std::ranges::count_if(depths, [=](double depth) { return depth <= radius; });
      const float share = share_read(tried, 1.0 * n_exact / greater<i64>(std::ssize(depths), 1));
      if (share < least) shape = tried;
      least = lesser(least, share);
    }
    StoredScreen stored = encode(material_, transform, shape, 0.5, 1);
    stored->constants->expected_share = least;
    return stored;
  }

  // For each trial and sampled token: how far the token lies below those that a usual chain looks
  // at, in units of |x| |z|.
  std::vector<double> depths_of_sample(const Transform& transform, std::span<const float> rows) {
    std::vector<float> padded(padded_width(width_));
    std::vector<float> coordinates(width_);
    const auto coded_norm = [&](const Matrix& matrix) {
      const float* in = padded.data();
      float* out = coordinates.data();
      material_.kernel.multiply({matrix, {&in, 1}, &out, nullptr, kLeading, width_});
      return norm_of(std::span(coordinates).subspan(kLeading));
    };
    std::vector<double> row_norms;
    for (std::size_t i = 0; i < sample_.size(); ++i) {
      std::copy_n(&rows[i * width_], width_, padded.begin());
      row_norms.push_back(coded_norm(matrix_of(transform.backward.data(), width_, width_)));
    }
    std::vector<double> depths;
    for (std::size_t t = 0; t < trials_.size(); ++t) {
      for (i32 k = 0; k < width_; ++k) padded[k] = trials_[t].state[k] - material_.centre[k];
      const double norm =
          finish_.scale * coded_norm(matrix_of(transform.forward.data(), width_, width_));
      const std::vector<float> best = best_of(trial_logits_[t], kUsualTopK);
      // Most steps need only the tokens that min_p keeps.
      const float floor =
          t % 4 == 0 ? best.back() : greater(best.back(), best.front() - kUsualMinP);
      for (std::size_t i = 0; i < sample_.size(); ++i)
        depths.push_back((floor - trial_logits_[t][sample_[i]]) / (norm * row_norms[i]));
    }
    return depths;
  }

  // Takes the smallest screen with which a drafter keeps enough of its accepted tokens.
  StoredScreen for_drafts(const Basis& basis) {
    constexpr double kEnoughOverlap = 0.985;
    const i32 all = width_ - kLeading;
    const ScreenShape shapes[] = {{n_vocab_, width_, ceil_div(all, 2 * kColumn) * kColumn, 1},
                                  {n_vocab_, width_, all, 1},
                                  {n_vocab_, width_, all, 2},
                                  {n_vocab_, width_, all, 4}};
    StoredScreen stored;
    double done = 0.4;
    for (const ScreenShape& shape : shapes) {
      const Transform transform = basis.transform(shape.n_coded);
      if (transform.forward.empty()) return {};
      stored = encode(material_, transform, shape, done, (done + 1) / 2);
      done = (done + 1) / 2;
      stored->constants->expected_share = share_read(shape, 1.0 * Search::kDraftProbes / n_vocab_);
      double overlap = 0;
      for (std::size_t t = 0; t < trials_.size(); ++t)
        overlap += overlap_of(*stored, trials_[t], trial_logits_[t]);
      if (overlap >= kEnoughOverlap * static_cast<double>(trials_.size())) break;
    }
    return stored;
  }

  // The probability that the drafter's row and the dense one share, under the usual chain. No
  // target can lose more than the rest of its accepted tokens.
  double overlap_of(const Screen& screen, HeadRow& row, std::span<const float> dense) const {
    const ScreenedRow asked = row.ask(material_.kernel, screen, /*is_draft=*/true);
    if (!row.query.is_usable) return 1;
    material_.kernel.bound(screen, finish_, {&asked, 1}, 0, screen.n_groups());
    const std::span mixed(row.logits, n_vocab_);
    const std::vector<float> best = best_of(mixed, Search::kDraftProbes);
    for (Token id = 0; id < n_vocab_; ++id)
      mixed[id] = mixed[id] >= best.back() ? dense[id] : mixed[id];
    const auto probabilities = [](std::span<const float> logits) {
      const std::vector<float> kept = best_of(logits, kUsualTopK);
      const Weigher weigher(kept.front(), Temperature(kUsualTemperature));
      std::vector<float> weights(logits.size());
      std::ranges::transform(logits, weights.begin(), [&](float logit) {
        return logit >= kept.back() ? weigher.weight(logit) : 0;
      });
      const auto total = static_cast<float>(std::reduce(weights.begin(), weights.end(), 0.0));
      for (float& weight : weights) weight /= total;
      return weights;
    };
    const std::vector<float> p = probabilities(dense);
    return std::inner_product(p.begin(), p.end(), probabilities(mixed).begin(), 0.0, std::plus(),
                              lesser<float>);
  }

  i32 n_vocab_;
  i32 width_;
  Finish finish_;  // without the soft cap, which keeps the ranking
  i32 n_workers_;
  Workers workers_;
  Material material_;
  std::vector<Token> sample_;  // of the regular rows
  std::vector<HeadRow> trials_;
  std::vector<Buffer> memory_;
  std::vector<std::vector<float>> trial_logits_;
};

}  // namespace

StoredScreen build_screen(const Matrix& weights, const Finish& finish, const HeadOptions& options,
                          std::span<const float> states) {
  if (weights.width < kLeastWidth) return {};
  const StandardFloats standard;
  StoredScreen stored = ScreenBuilder(weights, finish, options).build(states);
  if (options.progress) options.progress(1);
  return stored;
}

}  // namespace tokendraw::cpu
