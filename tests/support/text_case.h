// A small language whose tokens split and merge characters in every way, and a model for it.
#pragma once

#include <string>

#include "support/random.h"
#include "tokendraw/sampler.h"

namespace tokendraw::test {

struct TextCase {
  // Token 0 ends a turn. Every byte has a token, and the others are random cuts of random text.
  TextCase(Random& random, const std::vector<std::string>& letters, int n_pieces);

  [[nodiscard]] std::string text_of(std::span<const Token> tokens) const;
  [[nodiscard]] std::int32_t size() const { return vocabulary.size(); }
  [[nodiscard]] Request request(std::string_view json) const;
  // It depends on the history alone. About `n_live` tokens are not banned, and never token 0.
  [[nodiscard]] std::vector<float> row_after(std::span<const Token> history, int n_live) const;

  Vocabulary vocabulary;
};

// Letters of one to three bytes in both cases, and one that folds to two.
inline const std::vector<std::string> kCasedLetters{"a", "A", "b", " ", "s",
                                                    "S", "ß", "é", "É", "霧"};

std::string random_text(Random& random, const std::vector<std::string>& letters, int length);
// As a JSON array. The texts need no escapes.
std::string json_of(const std::vector<std::string>& texts);
// A plain search, for texts of kCasedLetters.
bool holds_phrase(std::string text, const std::vector<std::string>& phrases);

}  // namespace tokendraw::test
