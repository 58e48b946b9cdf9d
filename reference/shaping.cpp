// The stages that change probabilities and remove nothing, and what sequences learn.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <map>

#include "reference/reference.h"

namespace tokendraw::reference {

double temperature_for(const Settings& s, const Survivors& survivors) {
  if (s.dynatemp_range <= 0) return s.temperature;
  if (survivors.ranked.size() == 1) return 1;
  const double low = std::max(0.0, s.temperature - s.dynatemp_range);
  const double high = s.temperature + s.dynatemp_range;
  const double spread = survivors.entropy() / std::log(survivors.ranked.size());
  return low + (high - low) * std::pow(spread, s.dynatemp_exponent);
}

namespace {

void apply_smoothing(const State& state, Survivors& survivors) {
  const Settings& s = state.settings;
  const double top = survivors.ranked[0].logit;
  if (std::isinf(top)) return;
  for (Live& live : survivors.ranked) {
    const double d = (live.logit - top) / survivors.temperature;
    const double shape = -(3 - s.smoothing_curve) / 2 + (s.smoothing_curve - 1) / 2 * d;
    live.logit = std::clamp<double>(s.smoothing_factor * d * d * shape, -FLT_MAX, FLT_MAX);
  }
  survivors.temperature = 1;
  survivors.rank();
}

float skew_of(const Settings& s) { return std::get<float>(s.get("skew")); }

void apply_skew(const State& state, Survivors& survivors) {
  const double a = std::exp(double{skew_of(state.settings)});
  const std::vector<double> logprobs = survivors.logprobs();
  std::map<Token, double> by_id;
  for (std::size_t i = 0; i < logprobs.size(); ++i) {
    if (logprobs[i] - logprobs[0] < -1000 * std::log(2.0)) break;
    by_id[survivors.ranked[i].id] = std::exp(logprobs[i]);
  }
  survivors = {};
  double c = 0;
  for (const auto& [id, p] : by_id) {
    const double before = c;
    c += p;
    // The logarithm of c^a - (c - p)^a, in a form that does not cancel.
    const double rest = -std::expm1(-a * std::log1p(p / before));
    survivors.ranked.push_back({id, a * std::log(c) + std::log(rest)});
  }
  survivors.rank();
}

void apply_adaptive_p(const State& state, Survivors& survivors) {
  const double average = state.weighted_sum / state.total_weight;
  const double target = std::clamp(2 * state.settings.adaptive_target - average, 0.0, 1.0);
  const std::vector<double> p = survivors.probabilities();
  for (std::size_t i = 0; i < p.size(); ++i) {
    const double distance = std::abs(p[i] - target) / 0.3;
    survivors.ranked[i].logit = 5 - 10 * distance * distance / (1 + distance);
  }
  survivors.temperature = 1;
  survivors.rank();
}

}  // namespace

void learn(State& state, double probability_before, double probability_after) {
  const Settings& s = state.settings;
  state.mu -= s.mirostat_eta * (-std::log2(probability_after) - s.mirostat_tau);
  state.weighted_sum = probability_before + s.adaptive_decay * state.weighted_sum;
  state.total_weight = 1 + s.adaptive_decay * state.total_weight;
}

std::span<const Definition> shaping_definitions() {
  static const Definition kAll[] = {
      {"temperature", [](const Settings& s) { return s.temperature != 1 || s.dynatemp_range > 0; }},
      {"smoothing", [](const Settings& s) { return s.smoothing_factor > 0; }, apply_smoothing},
      {"skew", [](const Settings& s) { return skew_of(s) != 0; }, apply_skew},
      {"adaptive_p",
       [](const Settings& s) {
         return s.adaptive_target > 0 || (s.adaptive_target == 0 && s.samplers);
       },
       apply_adaptive_p},
  };
  return kAll;
}

}  // namespace tokendraw::reference
