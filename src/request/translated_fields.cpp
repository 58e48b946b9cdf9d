#include "request/translated_fields.h"

#include <algorithm>
#include <array>
#include <limits>

#include "request/registry.h"
#include "request/text_words.h"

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

// llama-server sends these with the budget off too, where they must not ask for a vocabulary.
void thinking_start_tag(const Value& value, Settings& settings) {
  if (!follower_of_thinking(settings).empty())
    value.read(texts_in(settings, "thinking_start_tags"));
}

void thinking_end_tags(const Value& value, Settings& settings) {
  if (!follower_of_thinking(settings).empty()) value.read(texts_in(settings, "thinking_end_tags"));
}

void thinking_message(const Value& value, Settings& settings) {
  if (!follower_of_thinking(settings).empty() && !value.is_empty())
    settings.others.insert_or_assign("thinking_message", value.as<Tokens>());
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
    {"reasoning_budget_start_tag", thinking_start_tag},
    {"reasoning_budget_end_tag", thinking_end_tags},
    {"reasoning_budget_end_tags", thinking_end_tags},
    {"reasoning_budget_message", thinking_message},
});

}  // namespace

std::span<const TranslatedField> translated_fields() { return kTranslatedFields; }

}  // namespace tokendraw
