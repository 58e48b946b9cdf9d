#include "output_layer/reader.h"

#include <algorithm>
#include <memory>

namespace tokendraw::llama {
namespace {

thread_local HiddenStateReader* running = nullptr;

}  // namespace

bool HiddenStateReader::see(ggml_tensor* logits) {
  if (running == nullptr) return false;
  running->seen_ = output_nodes(logits);
  if (running->seen_.obstacle == nullptr) running->seen_.skip();
  return true;
}

HiddenStateReader::HiddenStateReader(llama_context* context) : context_(context) {
  if (context == nullptr) throw Error("head: llama.cpp cannot make a context for this model");
  if (llama_model_has_encoder(llama_get_model(context)))
    throw Error("head: the model has an encoder");
}

void HiddenStateReader::read(std::span<llama_token> tokens) {
  std::vector<std::int8_t> wanted(tokens.size(), 1);
  llama_batch batch = llama_batch_get_one(tokens.data(), static_cast<std::int32_t>(tokens.size()));
  batch.logits = wanted.data();
  const auto leave = [](HiddenStateReader* /*reader*/) { running = nullptr; };
  const std::unique_ptr<HiddenStateReader, decltype(leave)> scope(running = this, leave);
  if (llama_decode(context_.get(), batch) != 0)
    throw Error("head: llama.cpp cannot run this model");
  if (seen_.obstacle != nullptr) throw Error(std::string("head: ") + seen_.obstacle);
}

OutputLayer HiddenStateReader::layer() {
  llama_token first = 0;
  read({&first, 1});
  return seen_.layer;
}

std::vector<float> HiddenStateReader::states() {
  // Small vocabularies spend a token on each byte of the foreign text, which adds little.
  constexpr std::size_t kMostTokens = 2048;
  const llama_vocab* vocab = llama_model_get_vocab(llama_get_model(context_.get()));
  // llama.cpp would abort.
  if (llama_vocab_type(vocab) == LLAMA_VOCAB_TYPE_NONE)
    throw Error("head: the model has no tokenizer");
  const std::string text(calibration_text());
  const auto size = static_cast<std::int32_t>(text.size());
  std::vector<llama_token> tokens(2 * text.size());
  const std::int32_t count =
      llama_tokenize(vocab, text.data(), size, tokens.data(), 2 * size, false, false);
  tokens.resize(std::clamp<std::int64_t>(count, 0, kMostTokens));

  std::vector<float> states;
  for (std::size_t done = 0; done < tokens.size(); done += kBatch) {
    if (done % kContext == 0) {
      llama_memory_clear(llama_get_memory(context_.get()), /*data=*/true);
      if (llama_vocab_get_add_bos(vocab)) tokens[done] = llama_vocab_bos(vocab);
    }
    const std::span batch =
        std::span(tokens).subspan(done, std::min<std::size_t>(kBatch, tokens.size() - done));
    read(batch);
    // A text's first state is unlike all the others.
    for (std::int32_t i = done % kContext == 0 ? 1 : 0; i < std::ssize(batch); ++i) {
      if (const float* state = hidden_in(llama_get_logits_ith(context_.get(), i)))
        states.insert(states.end(), state, state + seen_.layer.width);
    }
  }
  return states;
}

}  // namespace tokendraw::llama
