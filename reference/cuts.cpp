#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/reference.h"

namespace tokendraw::reference {
namespace {

using Values = std::vector<double>;

class Cutter {
 public:
  Cutter(const State& state, const Survivors& survivors, Lean lean)
      : state_(state), s_(state.settings), survivors_(survivors), lean_(lean) {}

  [[nodiscard]] std::vector<bool> kept_by(Stage stage) const {
    switch (stage) {
      case Stage::top_k:
        return best(s_.top_k);
      case Stage::top_n_sigma:
        return best(within_sigmas());
      case Stage::top_p:
        return best(floored(to_reach(s_.top_p, p_)));
      case Stage::min_p:
        return best(floored(at_least(s_.min_p * p_[0])));
      case Stage::top_a:
        return best(floored(at_least(s_.top_a * p_[0] * p_[0])));
      case Stage::epsilon:
        return best(floored(at_least(s_.epsilon_cutoff)));
      case Stage::eta:
        return best(floored(at_least(eta_threshold())));
      case Stage::p_less:
        return best(floored(at_least(std::inner_product(p_.begin(), p_.end(), p_.begin(), 0.0))));
      case Stage::top_h:
        return best(floored(within_entropy()));
      case Stage::tail_free:
        return best(floored(before_the_tail()));
      case Stage::typical_p:
        return most_typical();
      case Stage::xtc:
        return without_top_choices();
      case Stage::mirostat_1:
        return best(zipf_count());
      case Stage::mirostat_2:
        return best(at_least(std::exp2(-state_.mu)));
      case Stage::temperature:
        return best(is_greedy() ? 1 : n_);
      default:
        return best(n_);
    }
  }

 private:
  [[nodiscard]] std::vector<bool> best(int count) const {
    std::vector<bool> kept(n_);
    std::fill_n(kept.begin(), std::clamp(count, 1, n_), true);
    return kept;
  }

  [[nodiscard]] int floored(int count) const {
    return std::clamp(std::max(count, s_.min_keep), 1, n_);
  }

  [[nodiscard]] int at_least(double threshold) const {
    return static_cast<int>(
        std::ranges::count_if(p_, [&](double p) { return p >= threshold * lean_.threshold; }));
  }

  [[nodiscard]] int to_reach(double mass, const Values& in_order) const {
    int count = 0;
    for (double sum = 0; count < n_ && sum < mass * lean_.threshold;) sum += in_order[count++];
    return count;
  }

  // A dynamic temperature may follow an entropy that is too small to tell from 0.
  [[nodiscard]] bool is_greedy() const {
    const bool may_be_zero = s_.dynatemp_range > 0 && s_.temperature <= s_.dynatemp_range;
    return temperature_for(s_, survivors_) <= 0 ||
           (may_be_zero && n_ > 1 && survivors_.entropy() + 1e-4 * lean_.entropy < 0);
  }

  [[nodiscard]] double eta_threshold() const {
    const double cutoff = s_.eta_cutoff;
    return std::min(cutoff, std::sqrt(cutoff) * std::exp(-survivors_.entropy()));
  }

  [[nodiscard]] int within_sigmas() const {
    const std::vector<Live>& ranked = survivors_.ranked;
    const double top = ranked[0].logit;
    double mean = 0;
    double variance = 0;
    for (const Live& live : ranked) mean += (live.logit - top) / n_;
    for (const Live& live : ranked) variance += std::pow(live.logit - top - mean, 2) / n_;
    const double reach = s_.top_n_sigma * std::sqrt(variance) / lean_.threshold;
    return static_cast<int>(std::ranges::count_if(
        ranked, [&](const Live& live) { return live.logit == top || top - live.logit <= reach; }));
  }

  [[nodiscard]] int within_entropy() const {
    Survivors head = survivors_;
    head.ranked.resize(std::min(n_, 100));
    const double budget = s_.top_h * head.entropy() / lean_.threshold + 1e-4 * lean_.entropy;
    double sum = 0;
    int count = 0;
    for (const double p : head.probabilities()) {
      sum -= p * std::log(p);
      if (p == 0 || sum > budget) break;
      ++count;
    }
    return count;
  }

  [[nodiscard]] int before_the_tail() const {
    Values bends;
    for (int i = 0; i + 2 < n_; ++i) bends.push_back(std::abs(p_[i] - 2 * p_[i + 1] + p_[i + 2]));
    const double total = std::accumulate(bends.begin(), bends.end(), 0.0);
    double sum = 0;
    for (int i = 0; total > 1e-6 && i + 2 < n_; ++i) {
      sum += bends[i] / total;
      if (sum > s_.tfs_z / lean_.threshold) return i;
    }
    return n_;
  }

  [[nodiscard]] std::vector<bool> most_typical() const {
    const Values logprobs = survivors_.logprobs();
    const double centre = survivors_.entropy() + lean_.entropy;
    std::vector<int> order(n_);
    std::iota(order.begin(), order.end(), 0);
    // Equal logits are in id order already.
    std::ranges::sort(order, {}, [&](int i) -> std::pair<double, Token> {
      const double distance = std::abs(-logprobs[i] - centre);
      if (!lean_.coarse) return {distance, i};
      return {saturated(distance * survivors_.temperature), survivors_.ranked[i].id};
    });
    Values in_order(n_);
    std::ranges::transform(order, in_order.begin(), [&](int i) { return p_[i]; });
    order.resize(floored(to_reach(s_.typical_p, in_order)));
    std::vector<bool> kept(n_);
    for (const int i : order) kept[i] = true;
    return kept;
  }

  [[nodiscard]] std::vector<bool> without_top_choices() const {
    if (!lean_.heads && s_.xtc_probability < 1) return best(n_);
    std::vector<bool> kept = best(n_);
    for (int i = at_least(s_.xtc_threshold) - 2; i >= 0; --i) {
      kept[i] = std::ranges::count(s_.xtc_protected_tokens, survivors_.ranked[i].id) > 0;
    }
    return std::count(kept.begin(), kept.end(), true) < s_.min_keep ? best(n_) : kept;
  }

  // Fits Zipf's law to the best 100, and gives the count whose surprise would be mu.
  [[nodiscard]] int zipf_count() const {
    const Values logprobs = survivors_.logprobs();
    double products = 0;
    double squares = 0;
    for (int i = 0; i < std::min(n_, 100) - 1; ++i) {
      const double step = std::log((i + 2.0) / (i + 1.0));
      products += logprobs[i] == logprobs[i + 1] ? 0 : step * (logprobs[i] - logprobs[i + 1]);
      squares += step * step;
    }
    const double slope = products / squares * lean_.threshold;
    const double excess = slope - 1;
    const double base = excess * std::exp2(state_.mu) / (1 - std::pow(state_.n_vocab, -excess));
    const double count = std::pow(base / lean_.threshold, 1 / slope) / lean_.threshold;
    return count >= 1 ? static_cast<int>(std::min<double>(count, n_)) : 1;
  }

  const State& state_;
  const Settings& s_;
  const Survivors& survivors_;
  Lean lean_;
  Values p_ = survivors_.probabilities();
  int n_ = static_cast<int>(p_.size());
};

}  // namespace

std::vector<bool> cut(Stage stage, const State& state, const Survivors& survivors, Lean lean) {
  return Cutter(state, survivors, lean).kept_by(stage);
}

std::span<const Definition> cut_definitions() {
  static const Definition kAll[] = {
      {"top_n_sigma", [](const Settings& s) { return s.top_n_sigma > 0; }},
      {"top_h", [](const Settings& s) { return s.top_h > 0; }},
      {"top_k", [](const Settings& s) { return s.top_k > 0; }},
      {"tail_free", [](const Settings& s) { return s.tfs_z < 1; }},
      {"typical_p", [](const Settings& s) { return s.typical_p < 1; }},
      {"top_p", [](const Settings& s) { return s.top_p < 1; }},
      {"min_p", [](const Settings& s) { return s.min_p > 0; }},
      {"top_a", [](const Settings& s) { return s.top_a > 0; }},
      {"epsilon", [](const Settings& s) { return s.epsilon_cutoff > 0; }},
      {"eta", [](const Settings& s) { return s.eta_cutoff > 0; }},
      {"p_less", [](const Settings& s) { return s.p_less; }},
      {"xtc", [](const Settings& s) { return s.xtc_probability > 0 && s.xtc_threshold <= 0.5F; }},
      {"mirostat_1", [](const Settings& s) { return s.mirostat == 1; }},
      {"mirostat_2", [](const Settings& s) { return s.mirostat == 2; }},
  };
  return kAll;
}

}  // namespace tokendraw::reference
