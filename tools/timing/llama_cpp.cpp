#include "timing/llama_cpp.h"

#include "stock/chain.h"

namespace tokendraw::tools {

std::optional<LlamaCppChain> LlamaCppChain::make(const Request& request, std::int32_t capacity,
                                                 const llama_vocab* vocab) {
  const std::span<const Stage> stages = request.stages();
  LlamaCppChain result;
  result.greedy_ = !stages.empty() && stages.back() == Stage::temperature &&
                   request.settings().temperature <= 0 && request.settings().dynatemp_range == 0;
  result.chain_ = llama::make_stock_chain(
      request, {.vocab = vocab, .context_size = capacity, .draws = !result.greedy_});
  if (!result.chain_) return std::nullopt;
  if (result.greedy_) {
    // Its greedy sampler is much quicker than its temperature of 0.
    llama_sampler* chain = result.chain_.get();
    llama_sampler_free(llama_sampler_chain_remove(chain, llama_sampler_chain_n(chain) - 1));
    llama_sampler_chain_add(chain, llama_sampler_init_greedy());
  }
  result.candidates_.resize(request.n_vocab());
  return result;
}

Token LlamaCppChain::draw(const float* logits) {
  const auto n_vocab = static_cast<Token>(candidates_.size());
  for (Token id = 0; id < n_vocab; ++id) candidates_[id] = llama_token_data{id, logits[id], 0.0F};
  llama_token_data_array array{candidates_.data(), candidates_.size(), -1, false};
  llama_sampler_apply(chain_.get(), &array);
  if (array.selected < 0) throw Error("llama.cpp selected no token");
  survivors_ =
      greedy_ ? std::span(array.data + array.selected, 1) : std::span(array.data, array.size);
  return array.data[array.selected].id;
}

void LlamaCppChain::restart(std::span<const Token> history) {
  llama_sampler_reset(chain_.get());
  for (const Token token : history) accept(token);
}

}  // namespace tokendraw::tools
