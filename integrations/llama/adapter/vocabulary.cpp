#include <string>
#include <utility>
#include <vector>

#include "tokendraw/llama.hpp"

namespace tokendraw::llama {
namespace {

// Calls `fill(buffer, capacity)`, which returns a size, or minus the capacity that it needs.
template <class Container, class Fill>
Container filled(std::size_t guess, Fill fill) {
  Container result(guess, {});
  std::int32_t size = fill(result.data(), static_cast<std::int32_t>(result.size()));
  if (size < 0) {
    result.resize(-size);
    size = fill(result.data(), -size);
  }
  result.resize(size);
  return result;
}

// llama_detokenize would drop a leading space, and tidy those before punctuation.
std::string text_of(const llama_vocab* vocab, Token token) {
  return filled<std::string>(15, [&](char* text, std::int32_t capacity) {
    return llama_token_to_piece(vocab, token, text, capacity, /*lstrip=*/0, /*special=*/true);
  });
}

std::vector<Token> tokenize(const llama_vocab* vocab, std::string_view text) {
  return filled<std::vector<Token>>(text.size() + 1, [&](Token* tokens, std::int32_t capacity) {
    return llama_tokenize(vocab, text.data(), static_cast<std::int32_t>(text.size()), tokens,
                          capacity, /*add_special=*/false, /*parse_special=*/true);
  });
}

}  // namespace

Vocabulary make_vocabulary(const llama_vocab* vocab) {
  std::vector<std::string> texts;
  std::vector<Token> end_tokens;
  for (Token token = 0; token < llama_vocab_n_tokens(vocab); ++token) {
    texts.push_back(text_of(vocab, token));
    if (llama_vocab_is_eog(vocab, token)) end_tokens.push_back(token);
  }
  return {std::move(texts), [vocab](std::string_view text) { return tokenize(vocab, text); },
          std::move(end_tokens)};
}

}  // namespace tokendraw::llama
