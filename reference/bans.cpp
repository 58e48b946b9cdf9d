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

template <class T>
T named(const State& state, std::string_view setting) {
  return std::get<T>(state.settings.get(setting));
}

// A token's entries add up first. A ban outweighs all else.
void apply_bias(const std::vector<LogitBias>& biases, std::vector<float>& logits) {
  const auto add = [](float a, float b) {
    if (a == -INFINITY || b == -INFINITY) return -INFINITY;
    return std::isfinite(a) && std::isfinite(b) ? saturated(a + b) : a + b;
  };
  std::map<Token, float> totals;
  for (const auto [token, bias] : biases) totals[token] = add(totals[token], bias);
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
  const bool too_short = settings.min_tokens > 0
                             ? std::ssize(state.window(-1, false)) < settings.min_tokens
                             : std::ssize(state.history) < named<std::int32_t>(state, "min_length");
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

// Bans all other tokens, unless these are banned themselves.
void force(const Tokens& tokens, std::vector<float>& logits) {
  if (std::ranges::all_of(tokens, [&](Token token) { return logits[token] == -INFINITY; })) return;
  for (Token id = 0; id < std::ssize(logits); ++id) {
    if (!holds(tokens, id)) logits[id] = -INFINITY;
  }
}

void force_end_of_thinking(const State& state, std::vector<float>& logits) {
  const Settings& settings = state.settings;
  if (settings.thinking_budget < 0) return;
  const std::optional<Text> thought = open_thought(state);
  if (!thought || static_cast<int>(thought->size()) < settings.thinking_budget) return;

  const Text marker = settings.thinking_end_tokens;
  std::size_t written = marker.size() - 1;
  while (!ends_with(*thought, marker.first(written))) --written;
  force({marker[written]}, logits);
}

void bias_sequences(const State& state, std::vector<float>& logits) {
  std::vector<LogitBias> due;
  for (const auto& [tokens, bias] : named<std::vector<SequenceBias>>(state, "sequence_bias")) {
    if (ends_with(state.history, Text(tokens).first(tokens.size() - 1)))
      due.push_back({tokens.back(), bias});
  }
  apply_bias(due, logits);
}

void suppress_at_the_start(const State& state, std::vector<float>& logits) {
  const bool skips_one =
      state.prompt_size == 1 && !named<Tokens>(state, "forced_bos_token_id").empty();
  if (state.history.size() != state.prompt_size + (skips_one ? 1 : 0)) return;
  for (const Token token : named<Tokens>(state, "begin_suppress_tokens")) logits[token] = -INFINITY;
}

void force_by_place(const State& state, std::vector<float>& logits) {
  const auto length = std::ssize(state.history);
  Tokens due = length == 1 ? named<Tokens>(state, "forced_bos_token_id") : Tokens();
  for (const auto [position, token] :
       named<std::vector<ForcedToken>>(state, "forced_decoder_ids")) {
    if (position == length) due.push_back(token);
  }
  force(due, logits);

  const auto n_new = named<std::int32_t>(state, "forced_eos_new_tokens");
  const bool is_last = n_new > 0 ? std::ssize(state.window(-1, false)) + 1 == n_new
                                 : length + 1 == named<std::int32_t>(state, "forced_eos_length");
  if (is_last) force(named<Tokens>(state, "forced_eos_token_id"), logits);
}

}  // namespace

void apply_bans(const State& state, std::span<const std::uint32_t> mask,
                std::vector<float>& logits) {
  const std::vector<bool> allowed = allowed_by(state, mask);
  for (int id = 0; id < state.n_vocab; ++id) {
    if (!allowed[id]) logits[id] = -INFINITY;
  }
  apply_bias(state.settings.logit_bias, logits);
  ban_bad_words(state, logits);
  ban_repeated_ngrams(state, logits);
  ban_stop_tokens(state, allowed, logits);
  force_end_of_thinking(state, logits);
  bias_sequences(state, logits);
  suppress_at_the_start(state, logits);
  force_by_place(state, logits);
}

}  // namespace tokendraw::reference
