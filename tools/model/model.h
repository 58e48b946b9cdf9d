#pragma once

#include <llama-cpp.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/model_info.h"
#include "tokendraw/head.h"

namespace tokendraw::tools {

// A GGUF model, loaded by libllama. Failures throw Error with llama.cpp's own reason.
class Model final : public ModelInfo {
 public:
  enum class Load { vocabulary, weights };

  struct Splitting {
    bool starts_document = false;       // adds the model's first token, if it has one
    bool reads_control_tokens = false;  // otherwise their spellings are ordinary text
  };

  // Without `gpu_layers`, llama.cpp decides how many layers go to a GPU.
  Model(const std::string& path, Load load, std::optional<std::int32_t> gpu_layers = {});

  [[nodiscard]] llama_model* get() const { return model_.get(); }
  [[nodiscard]] const llama_vocab* vocab() const { return llama_model_get_vocab(get()); }
  [[nodiscard]] const Vocabulary& vocabulary() const override { return vocabulary_; }
  [[nodiscard]] std::string piece(Token token, bool special = false) const override;
  [[nodiscard]] std::optional<std::string> metadata(const std::string& key) const override;
  [[nodiscard]] bool has_chat_template() const {
    return llama_model_chat_template(get(), nullptr) != nullptr;
  }

  [[nodiscard]] std::vector<Token> tokenize(std::string_view text, Splitting splitting) const;
  // With `chat`, and a model that has a chat template, the text is a user's message. Otherwise it
  // is the start of the document, and may spell out control tokens.
  [[nodiscard]] std::vector<Token> prompt_tokens(const std::string& text, bool chat) const;

 private:
  llama_model_ptr model_;
  Vocabulary vocabulary_;
};

llama_context_params context_params(std::int32_t capacity, std::int32_t threads);

// One text that a model is reading. Its logits last until the next call.
class Context {
 public:
  // With a head, which is the model's, the logits below are only for `rows_of`.
  Context(const Model& model, llama_context_params params, const Head* head = nullptr);
  Context(const Model& model, std::int32_t capacity, std::int32_t threads)
      : Context(model, context_params(capacity, threads)) {}

  [[nodiscard]] llama_context* get() const { return context_.get(); }
  // Reads more tokens, and returns the logits of the next one.
  std::span<const float> read(std::span<const Token> tokens) { return decode(tokens, 1); }
  // Makes `text` the whole text, reading only what is new, and returns the logits that follow each
  // of its last `n_rows` tokens.
  std::span<const float> last_rows(std::span<const Token> text, std::int32_t n_rows);

  [[nodiscard]] const Head* head() const { return head_; }
  // The rows to draw from, n_vocab elements apart.
  [[nodiscard]] Logits rows_of(std::span<const float> logits) const;
  // One of those rows as all its logits, until the next call.
  std::span<const float> computed(std::span<const float> row);

 private:
  std::span<const float> decode(std::span<const Token> tokens, std::int32_t n_rows);

  llama_context_ptr context_;
  std::size_t n_vocab_;
  const Head* head_;
  std::vector<Token> text_;
  std::vector<float> computed_;
};

}  // namespace tokendraw::tools
