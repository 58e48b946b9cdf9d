#pragma once

#include <llama-cpp.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tokendraw/vocabulary.h"

namespace tokendraw::tools {

// A GGUF model, loaded by libllama. Failures throw Error with llama.cpp's own reason.
class Model {
 public:
  enum class Load { vocabulary, weights };

  Model(const std::string& path, Load load);

  [[nodiscard]] llama_model* get() const { return model_.get(); }
  [[nodiscard]] const llama_vocab* vocab() const { return llama_model_get_vocab(get()); }
  [[nodiscard]] const Vocabulary& vocabulary() const { return vocabulary_; }

  // With `chat`, and a model that has a chat template, the text is a user's message. Otherwise it
  // is the start of the document, and may spell out control tokens.
  [[nodiscard]] std::vector<Token> prompt_tokens(const std::string& text, bool chat) const;
  // The bytes that a token adds to the text. A control token adds none, unless `special`.
  [[nodiscard]] std::string piece(Token token, bool special = false) const;

 private:
  llama_model_ptr model_;
  Vocabulary vocabulary_;
};

// One text that a model is reading.
class Context {
 public:
  Context(const Model& model, std::int32_t capacity, std::int32_t threads);

  [[nodiscard]] llama_context* get() const { return context_.get(); }
  // Reads more tokens, and returns the logits of the next one. They last until the next call.
  std::span<const float> read(std::span<const Token> tokens);

 private:
  llama_context_ptr context_;
  std::size_t n_vocab_;
};

}  // namespace tokendraw::tools
