#include "dropin/models.h"

#include <atomic>
#include <map>
#include <mutex>

#include "dropin/heads.h"
#include "dropin/libllama.h"
#include "tokendraw/llama.hpp"

namespace tokendraw::dropin {
namespace {

std::atomic<std::int32_t> largest = 0;
std::atomic<bool> has_read_logits = false;

struct Vocabularies {
  std::mutex mutex;
  std::map<const llama_vocab*, Vocabulary> known;
};

// Never destroyed: a program may free its model from a static destructor.
Vocabularies& vocabularies() {
  static auto* const instance = new Vocabularies;
  return *instance;
}

}  // namespace

std::int32_t largest_vocabulary() { return largest; }

void note_logits_read() { has_read_logits = true; }
bool reads_logits() { return has_read_logits; }

Vocabulary shared_vocabulary(const llama_vocab* vocab) {
  const std::scoped_lock lock(vocabularies().mutex);
  auto& known = vocabularies().known;
  if (!known.contains(vocab)) known.emplace(vocab, llama::make_vocabulary(vocab));
  return known.at(vocab);
}

TOKENDRAW_STAND_IN const llama_vocab* llama_model_get_vocab(const llama_model* model) {
  const llama_vocab* vocab = TOKENDRAW_ORIGINAL(llama_model_get_vocab)(model);
  if (model == nullptr || !is_serving()) return vocab;
  const std::int32_t size = llama_vocab_n_tokens(vocab);
  std::int32_t seen = largest;
  while (seen < size && !largest.compare_exchange_weak(seen, size)) continue;
  return vocab;
}

// The next model may get the same address.
TOKENDRAW_STAND_IN void llama_model_free(llama_model* model) {
  if (model != nullptr && is_serving()) {
    remove_head(model);
    const std::scoped_lock lock(vocabularies().mutex);
    vocabularies().known.erase(TOKENDRAW_ORIGINAL(llama_model_get_vocab)(model));
  }
  TOKENDRAW_ORIGINAL(llama_model_free)(model);
}

}  // namespace tokendraw::dropin
