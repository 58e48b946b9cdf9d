#include "request/limited_tokenizer.h"

#include "request/document.h"
#include "request/spelling.h"
#include "stages/limits.h"

namespace tokendraw {

std::vector<Token> LimitedTokenizer::tokenize(std::string_view field, std::string_view text) {
  if (text.empty()) return {};
  if (vocabulary_ == nullptr) {
    throw Error(std::string(field) + ": the text " + shown(text) +
                " needs a vocabulary; give one, or use token ids");
  }
  count_text(field, text.size());

  std::vector<Token> tokens;
  std::size_t done = 0;
  std::size_t n_stretches = 0;
  const auto spell_up_to = [&](std::size_t end) {
    if (done == end) return;
    // Control tokens part a text into stretches, and each costs as much as a text of its own.
    if (++n_stretches > 1) count_text(field, 0);
    const std::vector<Token> stretch = spell(*vocabulary_, text.substr(done, end - done));
    tokens.insert(tokens.end(), stretch.begin(), stretch.end());
  };
  for (const ControlToken& control : control_tokens_in(*vocabulary_, text)) {
    spell_up_to(control.offset);
    tokens.push_back(control.token);
    done = control.offset + control.size;
  }
  spell_up_to(text.size());
  return tokens;
}

void LimitedTokenizer::count_text(std::string_view field, std::size_t n_bytes) {
  n_bytes_ += n_bytes;
  if (++n_texts_ > kMaxTexts || n_bytes_ > kMaxTextBytes) {
    throw Error(std::string(field) + ": it needs more than " + std::to_string(kMaxTexts) +
                " texts or " + std::to_string(kMaxTextBytes) +
                " bytes of text tokenized; use token ids");
  }
}

}  // namespace tokendraw
