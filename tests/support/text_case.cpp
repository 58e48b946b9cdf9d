#include "support/text_case.h"

#include <algorithm>
#include <set>

namespace tokendraw::test {
namespace {

Vocabulary random_vocabulary(Random& random, const std::vector<std::string>& letters,
                             int n_pieces) {
  std::set<std::string> pieces;
  for (const std::string& letter : letters) {
    for (const char byte : letter) pieces.insert({byte});
  }
  for (int i = 0; i < n_pieces; ++i) {
    const std::string text = random_text(random, letters, random.between(1, 4));
    const int first = random.chance(0.8) ? 0 : random.below(text.size());
    pieces.insert(text.substr(first, random.chance(0.8) ? text.size() : random.between(1, 6)));
  }
  std::vector<std::string> texts(pieces.begin(), pieces.end());
  random.shuffle(texts);
  texts.insert(texts.begin(), "#");
  const auto tokenize = [texts](std::string_view text) {
    std::vector<Token> tokens;
    for (const char byte : text)
      tokens.push_back(
          static_cast<Token>(std::ranges::find(texts, std::string{byte}) - texts.begin()));
    return tokens;
  };
  return {texts, tokenize, {0}};
}

std::string folded(std::string text) {
  for (const auto& [from, to] :
       {std::pair<std::string, std::string>{"A", "a"}, {"S", "s"}, {"É", "é"}, {"ß", "ss"}}) {
    for (std::size_t at = text.find(from); at != std::string::npos; at = text.find(from, at))
      text.replace(at, from.size(), to);
  }
  return text;
}

}  // namespace

TextCase::TextCase(Random& random, const std::vector<std::string>& letters, int n_pieces)
    : vocabulary(random_vocabulary(random, letters, n_pieces)) {}

std::string TextCase::text_of(std::span<const Token> tokens) const {
  std::string text;
  for (const Token token : tokens) text += vocabulary.text(token);
  return text;
}

Request TextCase::request(std::string_view json) const {
  return Request::from_json(json, size(), &vocabulary);
}

std::vector<float> TextCase::row_after(std::span<const Token> history, int n_live) const {
  std::uint64_t seed = 0;
  for (const Token token : history) seed = seed * 1000003 + token + 1;
  Random random(seed);
  std::vector<float> row(size(), -INFINITY);
  for (int i = 0; i < n_live; ++i) row[random.between(1, size() - 1)] = random.real(0, 3);
  return row;
}

std::string random_text(Random& random, const std::vector<std::string>& letters, int length) {
  std::string text;
  for (int i = 0; i < length; ++i) text += letters[random.below(letters.size())];
  return text;
}

std::string json_of(const std::vector<std::string>& texts) {
  std::string json;
  for (const std::string& text : texts)
    json.append(json.empty() ? "\"" : ",\"").append(text) += '"';
  return "[" + json + "]";
}

bool holds_phrase(std::string text, const std::vector<std::string>& phrases) {
  text = folded(std::move(text));
  return std::ranges::any_of(phrases, [&](const std::string& phrase) {
    return text.find(folded(phrase)) != std::string::npos;
  });
}

}  // namespace tokendraw::test
