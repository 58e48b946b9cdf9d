#include "request/translated_fields.h"

#include <algorithm>
#include <array>
#include <limits>

#include "request/registry.h"

namespace tokendraw {
namespace {

using Tokens = std::vector<Token>;

void do_sample(const Value& value, Settings& settings) {
  if (value.as<bool>()) return;
  if (settings.temperature != 0 && settings.temperature != 1)
    settings.overruled.emplace_back("temperature");
  settings.temperature = 0;
  // Nothing may raise that temperature, change the best token before it, or leave it out.
  for (const RegisteredSetting& setting : Registry::instance().settings) {
    if (!setting.spoils_greedy || !setting.is_set(settings)) continue;
    settings.set_json(setting.name, "null").overruled.emplace_back(setting.name);
  }
  if (auto& listed = settings.samplers) {
    std::erase(*listed, Stage::temperature);
    listed->push_back(Stage::temperature);
  }
}

// A switch in chat requests, and a count in completion requests.
void logprobs(const Value& value, Settings& settings) {
  if (value.json().is_boolean()) {
    if (value.as<bool>()) settings.n_probs = settings.n_probs.value_or(0);
    return;
  }
  const auto count = value.as<std::int32_t>();
  if (settings.n_probs.value_or(0) != 0 && settings.n_probs != count) {
    value.refuse("the same count as n_probs");
  }
  settings.n_probs = count;
}

void eos_token_id(const Value& value, Settings& settings) { value.read(settings.stop_token_ids); }

void suppress_tokens(const Value& value, Settings& settings) {
  for (const Token token : value.as<Tokens>()) {
    settings.logit_bias.push_back({token, -std::numeric_limits<float>::infinity()});
  }
}

// An empty list allows all, as in TabbyAPI.
void allowed_tokens(const Value& value, Settings& settings) {
  if (value.is_empty()) return;
  const Tokens tokens =
      value.json().is_string() ? value.list_in<Tokens>(value.text()) : value.as<Tokens>();
  if (settings.allowed_token_ids.value_or(tokens) != tokens)
    value.refuse("the same as allowed_token_ids");
  settings.allowed_token_ids = tokens;
}

void use_default_badwordsids(const Value& value, Settings& settings) {
  settings.ignore_eos |= value.as<bool>();
}

// A word has other tokens after a space than elsewhere.
void bad_words(const Value& value, Settings& settings) {
  for (const Value& word : value.items()) {
    if (!word.json().is_string()) {
      word.read(settings.bad_words_ids.emplace_back());
      continue;
    }
    const std::size_t start = word.text().find_first_not_of(' ');
    if (start == std::string::npos) word.refuse("a word");
    const Tokens bare = word.tokenize(word.text().substr(start));
    const Tokens spaced = word.tokenize(std::string(" ").append(word.text(), start));
    settings.bad_words_ids.push_back(bare);
    // Where the space is a token of its own, the bare form bans all that the spaced one would.
    const bool ends_with_bare =
        spaced.size() >= bare.size() && std::equal(bare.rbegin(), bare.rend(), spaced.rbegin());
    if (!ends_with_bare) settings.bad_words_ids.push_back(spaced);
  }
}

// llama-server sends its tags with the budget off too, where they must not ask for a vocabulary.
template <Tokens Settings::* marker>
void thinking_tag(const Value& value, Settings& settings) {
  if (settings.thinking_budget < 0) return;
  if (value.json().is_array() && value.json().size() > 1) value.refuse("one tag");
  const auto tokens = value.as<Tokens>();
  if (tokens.empty()) return;
  if (!(settings.*marker).empty() && settings.*marker != tokens) {
    value.refuse("the marker that the request gives elsewhere");
  }
  settings.*marker = tokens;
}

void thinking_message(const Value& value, Settings& settings) {
  if (settings.thinking_budget >= 0 && !value.text().empty()) {
    value.refuse("no message, as tokendraw forces the end marker alone");
  }
}

constexpr auto kTranslatedFields = std::to_array<TranslatedField>({
    {"do_sample", do_sample},
    {"logprobs", logprobs},
    {"return_logprob", logprobs},
    {"eos_token_id", eos_token_id},
    {"suppress_tokens", suppress_tokens},
    {"allowed_tokens", allowed_tokens},
    {"use_default_badwordsids", use_default_badwordsids},
    {"bad_words", bad_words},
    {"reasoning_budget_start_tag", thinking_tag<&Settings::thinking_start_tokens>},
    {"reasoning_budget_end_tag", thinking_tag<&Settings::thinking_end_tokens>},
    {"reasoning_budget_end_tags", thinking_tag<&Settings::thinking_end_tokens>},
    {"reasoning_budget_message", thinking_message},
});

}  // namespace

std::span<const TranslatedField> translated_fields() { return kTranslatedFields; }

}  // namespace tokendraw
