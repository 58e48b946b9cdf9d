#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw {

// A model's token texts, for the settings that are given as text. Copies share one state, which
// remembers compiled DRY breakers and banned strings. Any thread may use it.
class TOKENDRAW_API Vocabulary {
 public:
  // Splits text into tokens, adding no special ones. It may put a space before the text, as
  // SentencePiece does: a setting's text is still spelt exactly.
  using Tokenize = std::function<std::vector<Token>(std::string_view)>;

  // A token's text is the bytes that it adds in the middle of an output: with its leading space, a
  // byte token's one byte, and a control token's name, such as <|im_end|>.
  Vocabulary(std::vector<std::string> texts, Tokenize tokenize, std::vector<Token> end_tokens = {});

  [[nodiscard]] std::int32_t size() const;
  [[nodiscard]] std::string_view text(Token token) const;
  // What the Tokenize function gives, as for a whole document.
  [[nodiscard]] std::vector<Token> tokenize(std::string_view text) const;
  // The tokens that end generation.
  [[nodiscard]] const std::vector<Token>& end_tokens() const;

  struct Impl;
  [[nodiscard]] Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<Impl> impl_;
};

}  // namespace tokendraw
