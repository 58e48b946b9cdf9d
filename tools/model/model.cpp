#include "model/model.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "io/file.h"
#include "model/chat.h"
#include "tokendraw/llama.hpp"
#include "tokendraw/llama_head.hpp"

namespace tokendraw::tools {
namespace {

// libllama reports why a call failed only in its log. The first error is the cause.
std::mutex log_mutex;
std::string first_error;

void keep_first_error(ggml_log_level level, const char* text, void* /*user*/) {
  const std::scoped_lock lock(log_mutex);
  if (level == GGML_LOG_LEVEL_ERROR && first_error.empty()) first_error = text;
}

[[noreturn]] void fail(const std::string& what) {
  const std::scoped_lock lock(log_mutex);
  const std::string cause = std::exchange(first_error, {});
  throw Error(what + (cause.empty() ? "" : ": ") + cause.substr(0, cause.find('\n')));
}

llama_model* load_model(const std::string& path, Model::Load load,
                        std::optional<std::int32_t> gpu_layers) {
  if (File file(path); file.read(4) != "GGUF") file.refuse("not a GGUF model");
  llama_log_set(keep_first_error, nullptr);
  llama_backend_init();
  llama_model_params params = llama_model_default_params();
  params.vocab_only = load == Model::Load::vocabulary;
  params.n_gpu_layers = gpu_layers.value_or(params.n_gpu_layers);
  llama_model* model = llama_model_load_from_file(path.c_str(), params);
  if (model == nullptr) fail(path + ": llama.cpp cannot load this model");
  return model;
}

const llama_vocab* with_tokenizer(const llama_vocab* vocab, const std::string& path) {
  if (llama_vocab_type(vocab) == LLAMA_VOCAB_TYPE_NONE) fail(path + ": the model has no tokenizer");
  return vocab;
}

}  // namespace

Model::Model(const std::string& path, Load load, std::optional<std::int32_t> gpu_layers)
    : model_(load_model(path, load, gpu_layers)),
      vocabulary_(llama::make_vocabulary(with_tokenizer(vocab(), path))) {}

std::optional<std::string> Model::metadata(const std::string& key) const {
  const std::int32_t size = llama_model_meta_val_str(get(), key.c_str(), nullptr, 0);
  if (size < 0) return std::nullopt;
  std::string value(size, '\0');
  llama_model_meta_val_str(get(), key.c_str(), value.data(), size + 1);
  return value;
}

std::vector<Token> Model::tokenize(std::string_view text, Splitting splitting) const {
  const auto fill = [&](Token* tokens, std::int32_t capacity) {
    return llama_tokenize(vocab(), text.data(), static_cast<std::int32_t>(text.size()), tokens,
                          capacity, splitting.starts_document, splitting.reads_control_tokens);
  };
  const std::int32_t count = -fill(nullptr, 0);
  std::vector<Token> tokens(count);
  fill(tokens.data(), count);
  return tokens;
}

std::vector<Token> Model::prompt_tokens(const std::string& text, bool chat) const {
  if (chat && has_chat_template()) {
    return chat_tokens(*this, {.messages = {{{"role", "user"}, {"content", text}}}});
  }
  std::vector<Token> tokens =
      tokenize(text, {.starts_document = true, .reads_control_tokens = true});
  if (!tokens.empty()) return tokens;
  if (llama_vocab_bos(vocab()) == LLAMA_TOKEN_NULL) throw Error("this model needs a prompt");
  return {llama_vocab_bos(vocab())};
}

std::string Model::piece(Token token, bool special) const {
  if (token >= vocabulary_.size()) return {};
  const std::int32_t size = -llama_token_to_piece(vocab(), token, nullptr, 0, 0, special);
  std::string bytes(size, '\0');
  if (size > 0) llama_token_to_piece(vocab(), token, bytes.data(), size, 0, special);
  return bytes;
}

llama_context_params context_params(std::int32_t capacity, std::int32_t threads) {
  llama_context_params params = llama_context_default_params();
  params.n_ctx = capacity;
  params.n_threads = params.n_threads_batch = threads;
  return params;
}

Context::Context(const Model& model, llama_context_params params, const Head* head)
    : n_vocab_(model.vocabulary().size()), head_(head) {
  if (head != nullptr) llama::skip_output_layer(params);
  if (llama_model_has_encoder(model.get())) throw Error("only decoder-only models can generate");
  context_.reset(llama_init_from_model(model.get(), params));
  if (!context_) fail("llama.cpp cannot make a context for this model");
}

Logits Context::rows_of(std::span<const float> logits) const {
  return head_ != nullptr ? llama::rows_of(*head_, logits) : logits;
}

std::span<const float> Context::computed(std::span<const float> row) {
  const Logits hidden = rows_of(row);
  if (hidden.head == nullptr) return row;
  computed_.resize(n_vocab_);
  head_->logits({hidden.data, static_cast<std::size_t>(head_->layer().width), hidden.type},
                computed_);
  return computed_;
}

std::span<const float> Context::last_rows(std::span<const Token> text, std::int32_t n_rows) {
  const auto known =
      std::ranges::mismatch(text_, text.first(text.size() - n_rows)).in1 - text_.begin();
  if (known < std::ssize(text_) &&
      !llama_memory_seq_rm(llama_get_memory(get()), 0, static_cast<llama_pos>(known), -1)) {
    fail("llama.cpp cannot make this model forget tokens");
  }
  text_.resize(known);
  return decode(text.subspan(known), n_rows);
}

std::span<const float> Context::decode(std::span<const Token> tokens, std::int32_t n_rows) {
  std::vector<std::int8_t> wanted(tokens.size());
  std::fill(wanted.end() - n_rows, wanted.end(), 1);
  for (std::size_t done = 0; done < tokens.size();) {
    // The odd batch comes first, so that the last one holds all the rows.
    const std::size_t count = (tokens.size() - done - 1) % llama_n_batch(get()) + 1;
    // llama_decode only reads the tokens.
    llama_batch batch =
        llama_batch_get_one(const_cast<Token*>(&tokens[done]), static_cast<std::int32_t>(count));
    batch.logits = &wanted[done];
    if (llama_decode(get(), batch) != 0) fail("llama.cpp cannot run this model");
    done += count;
  }
  text_.insert(text_.end(), tokens.begin(), tokens.end());
  if (n_rows == 0) return {};
  const float* logits = llama_get_logits_ith(get(), -n_rows);
  if (logits == nullptr) fail("this model gives no logits");
  return {logits, n_vocab_ * n_rows};
}

}  // namespace tokendraw::tools
