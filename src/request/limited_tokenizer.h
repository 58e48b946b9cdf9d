#pragma once

#include "tokendraw/vocabulary.h"

namespace tokendraw {

// A vocabulary's tokenizer, with the limits on how much of it one request may use.
class LimitedTokenizer {
 public:
  explicit LimitedTokenizer(const Vocabulary* vocabulary) : vocabulary_(vocabulary) {}

  // The tokens that spell the text in the middle of an output: their texts join to exactly it,
  // wherever the vocabulary can spell it. Throws Error, naming the field.
  std::vector<Token> tokenize(std::string_view field, std::string_view text);

 private:
  void count_text(std::string_view field, std::size_t n_bytes);

  const Vocabulary* vocabulary_;  // may be null
  std::size_t n_texts_ = 0;
  std::size_t n_bytes_ = 0;
};

}  // namespace tokendraw
