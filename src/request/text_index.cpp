#include "request/text_index.h"

#include <algorithm>
#include <utility>

namespace tokendraw {

std::vector<Token> TextIndex::prefixes_of(std::string_view text) {
  std::vector<Token> prefixes;
  // The candidates agree with the text in their first `depth` bytes, so any that ends there is
  // first.
  std::span<const Token> candidates = starting_with(text[0]);
  for (std::size_t depth = 1; !candidates.empty(); ++depth) {
    while (!candidates.empty() && texts_[candidates[0]].size() == depth) {
      prefixes.push_back(candidates[0]);
      candidates = candidates.subspan(1);
    }
    if (depth == text.size()) break;
    candidates = std::ranges::equal_range(
        candidates, static_cast<unsigned char>(text[depth]), {},
        [&](Token token) { return static_cast<unsigned char>(texts_[token][depth]); });
  }
  return prefixes;
}

std::span<const Token> TextIndex::extensions_of(std::string_view text) {
  const std::span<const Token> sorted = starting_with(text[0]);
  const auto first =
      std::ranges::partition_point(sorted, [&](Token token) { return texts_[token] <= text; });
  return {first, std::partition_point(first, sorted.end(), [&](Token token) {
            return texts_[token].starts_with(text);
          })};
}

std::span<const Token> TextIndex::starting_with(char byte) {
  const std::scoped_lock lock(mutex_);
  std::optional<std::vector<Token>>& known = by_first_byte_[static_cast<unsigned char>(byte)];
  if (!known) {
    std::vector<Token> tokens;
    for (Token token = 0; token < std::ssize(texts_); ++token) {
      if (texts_[token].starts_with(byte)) tokens.push_back(token);
    }
    std::ranges::sort(
        tokens, {}, [&](Token token) { return std::pair(std::string_view(texts_[token]), token); });
    known = std::move(tokens);
  }
  return *known;
}

}  // namespace tokendraw
