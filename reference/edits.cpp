// The penalties and DRY, by their definitions alone: DRY takes quadratic time.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "reference/reference.h"

namespace tokendraw::reference {
namespace {

using Text = std::span<const Token>;

// The length of the longest breaker that lies in the text from `start` on, or 0.
int breaker_at(const Settings& settings, Text text, int start) {
  std::size_t longest = 0;
  for (const Tokens& breaker : settings.dry_breaker_ids) {
    if (start + breaker.size() <= text.size() &&
        std::ranges::equal(breaker, text.subspan(start, breaker.size()))) {
      longest = std::max(longest, breaker.size());
    }
  }
  return static_cast<int>(longest);
}

// The largest index below `end` at which a breaker starts, or -1.
int breaker_before(const Settings& settings, Text text, int end) {
  int start = end - 1;
  while (start >= 0 && breaker_at(settings, text, start) == 0) --start;
  return start;
}

// For each token, the longest repeat that it would extend.
std::map<Token, int> longest_repeats(const Settings& settings, Text text) {
  const int last = static_cast<int>(text.size()) - 1;
  const int latest = breaker_before(settings, text, last + 1);
  const int after_latest =
      latest < 0 ? last + 1 : last + 1 - latest - breaker_at(settings, text, latest);

  std::map<Token, int> longest;
  for (int pos = 0; pos < last; ++pos) {
    int length = 0;
    while (length <= pos && text[pos - length] == text[last - length]) ++length;
    const Token next = text[pos + 1];
    if (settings.dry_rule == DryRule::mlxcel) {
      if (length == 0) continue;
      length = std::min(length, pos - breaker_before(settings, text, pos));
    } else {
      if (std::ranges::count(settings.dry_breaker_ids, Tokens{next}) > 0) continue;
      length = std::min(length, after_latest);
    }
    longest[next] = std::max(longest[next], length);
  }
  return longest;
}

int default_window(Dialect dialect) {
  if (dialect == Dialect::koboldcpp) return 320;
  if (dialect == Dialect::text_generation_webui) return 1024;
  return dialect == Dialect::llama_cpp ? 64 : -1;
}

}  // namespace

float saturated(double value) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return static_cast<float>(std::clamp(value, -kLargest, kLargest));
}

void apply_penalties(const State& state, std::vector<float>& logits) {
  const Settings& s = state.settings;
  const int last_n = s.repeat_last_n.value_or(default_window(s.dialect));
  if (last_n == 0) return;
  const int decay = last_n < 0 ? 0 : std::get<std::int32_t>(s.get("repeat_decay"));
  const float slope = std::get<float>(s.get("repeat_slope"));
  const bool slopes = s.repeat_penalty > 1 && slope > 0 && slope < 1;
  const bool counts_prompt =
      s.penalize_prompt.value_or(s.dialect != Dialect::vllm && s.dialect != Dialect::transformers);
  const Text text = state.window(last_n + std::max(decay - 1, 0), s.penalize_prompt.value_or(true));
  const int size = static_cast<int>(text.size());
  const int n_output = static_cast<int>(state.window(-1, false).size());
  const int span = last_n < 0 ? size : last_n;
  const int n_near = slopes ? span / 2 : span;

  // A token beyond the near ones has a weight, of which `unit` make one occurrence.
  const auto unit = static_cast<float>(std::max(decay, 1));
  const auto weight_at = [&](int age) { return decay > 0 ? decay - (age - n_near) : 1; };
  struct Seen {
    int newest_age;
    int n_near = 0;
    int far_weight = 0;
  };
  std::map<Token, Seen> seen;
  for (int age = 1; age <= size; ++age) {
    Seen& token = seen.try_emplace(text[size - age], Seen{age}).first->second;
    if (age > n_output && !counts_prompt) continue;
    age <= n_near ? ++token.n_near : token.far_weight += weight_at(age);
  }
  const SettingValue exempt = s.get("penalty_exempt_tokens");
  for (const Token token : std::get<std::vector<Token>>(exempt)) seen.erase(token);
  for (const auto& [token, found] : seen) {
    float& logit = logits[token];
    if (!std::isfinite(logit)) continue;
    const bool is_near = found.newest_age <= n_near;
    const float share = is_near ? 1 : static_cast<float>(weight_at(found.newest_age)) / unit;
    const float repeat =
        is_near ? s.repeat_penalty : 1 + (s.repeat_penalty - 1) * (slopes ? slope : share);
    logit = saturated(logit > 0 ? logit / repeat : logit * repeat);
    const float count =
        static_cast<float>(found.n_near) + static_cast<float>(found.far_weight) / unit;
    if (count == 0) continue;
    const float frequency = count * s.frequency_penalty;
    const float presence = share * s.presence_penalty;
    logit = saturated(logit - saturated(frequency + presence));
  }
}

void apply_dry(const State& state, std::vector<float>& logits) {
  const Settings& s = state.settings;
  if (!is_on(Stage::dry, s)) return;
  const double base = s.dry_base;
  const Text text = state.window(s.dry_penalty_last_n, s.dry_penalize_prompt);
  for (const auto& [token, length] : longest_repeats(s, text)) {
    if (length < s.dry_allowed_length || !std::isfinite(logits[token])) continue;
    double exponent = length - s.dry_allowed_length;
    if (base > 1) exponent = std::min(exponent, std::floor(88.7228391 / std::log(base)));
    const float penalty = saturated(s.dry_multiplier * saturated(std::pow(base, exponent)));
    logits[token] = saturated(logits[token] - penalty);
  }
}

void apply_edit(Stage stage, const State& state, Survivors& survivors) {
  std::vector<float> logits(state.n_vocab, -INFINITY);
  for (const auto [id, logit] : survivors.ranked) logits[id] = survivors.at_temperature(logit);
  (stage == Stage::dry ? apply_dry : apply_penalties)(state, logits);
  survivors = Survivors::of(logits);
}

std::span<const Definition> edit_definitions() {
  static const Definition kAll[] = {
      {"penalties",
       [](const Settings& s) {
         return s.repeat_last_n != 0 &&
                (s.repeat_penalty != 1 || s.frequency_penalty != 0 || s.presence_penalty != 0);
       }},
      {"dry",
       [](const Settings& s) {
         return s.dry_multiplier != 0 && s.dry_base >= 1 && s.dry_penalty_last_n != 0;
       }},
  };
  return kAll;
}

}  // namespace tokendraw::reference
