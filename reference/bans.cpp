#include <algorithm>
#include <cmath>
#include <map>

#include "reference/reference.h"

namespace tokendraw::reference {
namespace {

using Text = std::span<const Token>;

bool holds(const Tokens& tokens, Token token) { return std::ranges::count(tokens, token) > 0; }

bool ends_with(Text text, Text ending) {
  return text.size() >= ending.size() && std::ranges::equal(text.last(ending.size()), ending);
}

std::vector<bool> allowed_by(const State& state, std::span<const std::uint32_t> mask) {
  const auto& listed = state.settings.allowed_token_ids;
  std::vector<bool> allowed(state.n_vocab, !listed);
  for (const Token token : listed.value_or(Tokens{})) allowed[token] = true;
  for (int id = 0; !mask.empty() && id < state.n_vocab; ++id) {
    if (((mask[id / 32] >> (id % 32)) & 1) == 0) allowed[id] = false;
  }
  return allowed;
}

// A token's entries add up first. A ban outweighs all else.
void apply_bias(const Settings& settings, std::vector<float>& logits) {
  const auto add = [](float a, float b) {
    if (a == -INFINITY || b == -INFINITY) return -INFINITY;
    return std::isfinite(a) && std::isfinite(b) ? saturated(a + b) : a + b;
  };
  std::map<Token, float> totals;
  for (const auto [token, bias] : settings.logit_bias) totals[token] = add(totals[token], bias);
  for (const auto& [token, total] : totals) logits[token] = add(logits[token], total);
}

void ban_bad_words(const State& state, std::vector<float>& logits) {
  const Text text = state.window(-1, state.settings.dialect != Dialect::vllm);
  for (const Tokens& word : state.settings.bad_words_ids) {
    if (ends_with(text, Text(word).first(word.size() - 1))) logits[word.back()] = -INFINITY;
  }
}

void ban_repeated_ngrams(const State& state, std::vector<float>& logits) {
  const Settings& settings = state.settings;
  const std::size_t size = settings.no_repeat_ngram_size;
  const Text text = state.window(settings.no_repeat_ngram_window, true);
  for (std::size_t start = 0; size > 0 && start + size <= text.size(); ++start) {
    const Token last = text[start + size - 1];
    if (ends_with(text, text.subspan(start, size - 1)) &&
        !holds(settings.no_repeat_ngram_exempt_tokens, last)) {
      logits[last] = -INFINITY;
    }
  }
}

void ban_stop_tokens(const State& state, std::vector<bool> allowed, std::vector<float>& logits) {
  const Settings& settings = state.settings;
  const bool too_short = static_cast<int>(state.window(-1, false).size()) < settings.min_tokens;
  for (const Token token : settings.stop_token_ids) allowed[token] = false;
  const bool has_another = std::count(allowed.begin(), allowed.end(), true) > 0;
  if (!settings.ignore_eos && !(too_short && has_another)) return;
  for (const Token token : settings.stop_token_ids) logits[token] = -INFINITY;
}

// The tokens since the thinking began, or nothing where it is not going on.
std::optional<Text> open_thought(const State& state) {
  const Tokens& start = state.settings.thinking_start_tokens;
  const Text text = state.history;
  const std::size_t earliest = start.empty() ? state.prompt_size : 0;
  for (std::size_t end = text.size(); end > earliest; --end) {
    if (ends_with(text.first(end), state.settings.thinking_end_tokens)) return std::nullopt;
    if (!start.empty() && ends_with(text.first(end), start)) return text.subspan(end);
  }
  return start.empty() ? std::optional(text.subspan(earliest)) : std::nullopt;
}

void force_end_of_thinking(const State& state, std::vector<float>& logits) {
  const Settings& settings = state.settings;
  if (settings.thinking_budget < 0) return;
  const std::optional<Text> thought = open_thought(state);
  if (!thought || static_cast<int>(thought->size()) < settings.thinking_budget) return;

  const Text marker = settings.thinking_end_tokens;
  std::size_t written = marker.size() - 1;
  while (!ends_with(*thought, marker.first(written))) --written;
  const Token forced = marker[written];
  const float logit = logits[forced];
  if (logit == -INFINITY) return;
  std::ranges::fill(logits, -INFINITY);
  logits[forced] = logit;
}

}  // namespace

void apply_bans(const State& state, std::span<const std::uint32_t> mask,
                std::vector<float>& logits) {
  const std::vector<bool> allowed = allowed_by(state, mask);
  for (int id = 0; id < state.n_vocab; ++id) {
    if (!allowed[id]) logits[id] = -INFINITY;
  }
  apply_bias(state.settings, logits);
  ban_bad_words(state, logits);
  ban_repeated_ngrams(state, logits);
  ban_stop_tokens(state, allowed, logits);
  force_end_of_thinking(state, logits);
}

}  // namespace tokendraw::reference
