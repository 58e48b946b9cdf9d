// The rival: llama.cpp's own samplers, driven as llama_sampler_sample drives them.
#pragma once

#include <llama-cpp.h>

#include <optional>
#include <span>
#include <vector>

#include "tokendraw/request.h"

namespace tokendraw::tools {

class LlamaCppChain {
 public:
  // The request's stages in the request's order, or nothing where llama.cpp lacks one. A window of
  // the whole history holds `capacity` tokens. DRY's string breakers need `vocab`.
  static std::optional<LlamaCppChain> make(const Request& request, std::int32_t capacity,
                                           const llama_vocab* vocab);

  // Fills the candidate array and applies the chain.
  Token draw(const float* logits);
  void accept(Token token) { llama_sampler_accept(chain_.get(), token); }
  void restart(std::span<const Token> history);

  // What the last draw chose from. A removed token is absent, or has a logit of -infinity.
  [[nodiscard]] std::span<const llama_token_data> survivors() const { return survivors_; }

 private:
  LlamaCppChain() = default;

  llama_sampler_ptr chain_;
  bool greedy_ = false;
  std::vector<llama_token_data> candidates_;
  std::span<const llama_token_data> survivors_;
};

}  // namespace tokendraw::tools
