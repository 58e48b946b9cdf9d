#include <algorithm>
#include <cfloat>
#include <cmath>

#include "reference/reference.h"

namespace tokendraw::reference {

Survivors Survivors::of(std::span<const float> logits) {
  Survivors survivors;
  for (std::size_t id = 0; id < logits.size(); ++id) {
    if (logits[id] != -INFINITY) survivors.ranked.push_back({static_cast<Token>(id), logits[id]});
  }
  survivors.rank();
  return survivors;
}

void Survivors::rank() {
  std::ranges::sort(ranked, [](const Live& a, const Live& b) {
    return a.logit != b.logit ? a.logit > b.logit : a.id < b.id;
  });
}

std::vector<double> Survivors::logprobs() const {
  const double top = std::ranges::max(ranked, {}, &Live::logit).logit;
  std::vector<double> values;
  double total = 0;
  for (const Live& live : ranked) {
    values.push_back(live.logit == top ? 0 : (live.logit - top) / temperature);
    total += std::exp(values.back());
  }
  const double log_total = std::log(total);
  for (double& value : values) value -= log_total;
  return values;
}

std::vector<double> Survivors::probabilities() const {
  std::vector<double> values = logprobs();
  for (double& value : values) value = std::exp(value);
  return values;
}

double Survivors::entropy() const {
  double sum = 0;
  for (const double logprob : logprobs()) {
    if (std::isfinite(logprob)) sum -= std::exp(logprob) * logprob;
  }
  return sum;
}

float Survivors::at_temperature(double logit) const {
  const double top = ranked[0].logit;
  if (std::isinf(logit)) return INFINITY;
  const bool overflows = std::isfinite(top) && std::abs(top / temperature) > FLT_MAX;
  return saturated((overflows ? logit - top : logit) / temperature);
}

State::State(Settings given, int vocabulary_size, Tokens prompt, const Tokens& output)
    : settings(std::move(given)),
      n_vocab(vocabulary_size),
      prompt_size(prompt.size()),
      history(std::move(prompt)),
      mu(2.0 * settings.mirostat_tau),
      weighted_sum(settings.adaptive_target / (1.0 - settings.adaptive_decay)),
      total_weight(1 / (1.0 - settings.adaptive_decay)) {
  history.insert(history.end(), output.begin(), output.end());
}

std::span<const Token> State::window(int last_n, bool with_prompt) const {
  const auto all = std::span(history).subspan(with_prompt ? 0 : prompt_size);
  return last_n < 0 ? all : all.last(std::min<std::size_t>(last_n, all.size()));
}

bool is_skipped(Stage stage, const Settings& s) {
  using enum Stage;
  if (s.dialect == Dialect::koboldcpp && s.mirostat != 0) {
    const Stage cuts[] = {top_n_sigma, top_h, top_k,   tail_free, typical_p, top_p,
                          min_p,       top_a, epsilon, eta,       p_less,    xtc};
    return std::ranges::count(cuts, stage) > 0;
  }
  if (s.dialect != Dialect::text_generation_webui) return false;
  const auto leaves_one_token = [&](Stage other) {
    return other == adaptive_p ? s.adaptive_target > 0
                               : (other == mirostat_1 || other == mirostat_2) && is_on(other, s);
  };
  bool one_is_left = false;
  for (const Stage listed :
       s.samplers.value_or(std::vector{adaptive_p, mirostat_1, mirostat_2, xtc})) {
    if (listed == stage)
      return one_is_left && stage != adaptive_p && stage != mirostat_1 && stage != mirostat_2;
    one_is_left |= leaves_one_token(listed);
  }
  return false;
}

const Definition& definition_of(Stage stage) {
  for (const auto definitions : {edit_definitions(), cut_definitions(), shaping_definitions()}) {
    const auto found = std::ranges::find(definitions, name_of(stage), &Definition::name);
    if (found != definitions.end()) return *found;
  }
  throw Error("the reference does not define " + std::string(name_of(stage)));
}

}  // namespace tokendraw::reference
