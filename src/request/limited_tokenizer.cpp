#include "request/limited_tokenizer.h"

#include "request/document.h"
#include "stages/limits.h"

namespace tokendraw {

std::vector<Token> LimitedTokenizer::tokenize(std::string_view field, std::string_view text) {
  if (text.empty()) return {};
  if (vocabulary_ == nullptr) {
    throw Error(std::string(field) + ": the text " + shown(text) +
                " needs a vocabulary; give one, or use token ids");
  }
  n_bytes_ += text.size();
  if (++n_texts_ > kMaxTexts || n_bytes_ > kMaxTextBytes) {
    throw Error(std::string(field) + ": it needs more than " + std::to_string(kMaxTexts) +
                " texts or " + std::to_string(kMaxTextBytes) +
                " bytes of text tokenized; use token ids");
  }
  return vocabulary_->tokenize(text);
}

}  // namespace tokendraw
