#include "request/spelling.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "request/vocabulary_impl.h"

namespace tokendraw {
namespace {

using Tokens = std::vector<Token>;

// One of these goes before a text to take the space that a tokenizer adds. Few tokens go on after a
// newline. The digit serves where one does, and in vocabularies without a newline.
constexpr std::array<std::string_view, 2> kLeads{"\n", "0"};

// Ordinary tokens such as "[]" and "<=>" hold no letter, since tokenizers part letters from signs.
bool is_name_in_brackets(std::string_view text) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  return text.ends_with(text.starts_with('<') ? '>' : ']') && std::ranges::any_of(text, is_letter);
}

// The last of the tokens, if some of them spell exactly the text.
std::optional<Tokens> ending_that_spells(const Vocabulary& vocabulary, const Tokens& tokens,
                                         std::string_view text) {
  auto first = tokens.end();
  while (!text.empty()) {
    if (first == tokens.begin()) return std::nullopt;
    const std::string_view last = vocabulary.text(*--first);
    if (!text.ends_with(last)) return std::nullopt;
    text.remove_suffix(last.size());
  }
  return Tokens(first, tokens.end());
}

// The spelling with the fewest tokens. A tie goes to the longer first token, and then to the higher
// id, because byte tokens come before the ordinary tokens that have the same text.
std::optional<Tokens> shortest_spelling(const Vocabulary& vocabulary, std::string_view text) {
  struct Spelling {
    std::int32_t count = INT32_MAX;
    Token first = 0;
  };
  std::vector<Spelling> from(text.size() + 1);  // of the text from each offset on
  from.back().count = 0;
  for (std::size_t at = text.size(); at-- > 0;) {
    for (const Token token : vocabulary.impl().index.prefixes_of(text.substr(at))) {
      const std::int32_t n_later = from[at + vocabulary.text(token).size()].count;
      if (n_later < from[at].count) from[at] = {n_later + 1, token};
    }
  }
  if (from[0].count == INT32_MAX) return std::nullopt;
  Tokens tokens;
  for (std::size_t at = 0; at < text.size(); at += vocabulary.text(tokens.back()).size())
    tokens.push_back(from[at].first);
  return tokens;
}

}  // namespace

std::vector<ControlToken> control_tokens_in(const Vocabulary& vocabulary, std::string_view text) {
  std::vector<ControlToken> found;
  for (std::size_t at = 0; (at = text.find_first_of("<[", at)) != std::string_view::npos;) {
    const Tokens prefixes = vocabulary.impl().index.prefixes_of(text.substr(at));
    const auto longest = std::find_if(prefixes.rbegin(), prefixes.rend(), [&](Token token) {
      return is_name_in_brackets(vocabulary.text(token));
    });
    if (longest == prefixes.rend()) {
      ++at;
      continue;
    }
    found.push_back({at, vocabulary.text(*longest).size(), *longest});
    at += found.back().size;
  }
  return found;
}

Tokens spell(const Vocabulary& vocabulary, std::string_view text) {
  Tokens alone = vocabulary.tokenize(text);
  if (auto tokens = ending_that_spells(vocabulary, alone, text)) return *std::move(tokens);
  for (const std::string_view lead : kLeads) {
    // A tokenizer may refuse a text that has no token.
    if (vocabulary.impl().index.prefixes_of(lead).empty()) continue;
    const Tokens led = vocabulary.tokenize(std::string(lead).append(text));
    if (auto tokens = ending_that_spells(vocabulary, led, text)) return *std::move(tokens);
  }
  return shortest_spelling(vocabulary, text).value_or(std::move(alone));
}

}  // namespace tokendraw
