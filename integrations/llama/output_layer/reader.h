// Runs a model in a small context of its own, to learn about its output layer.
#pragma once

#include <llama-cpp.h>

#include "output_layer/output_nodes.h"

namespace tokendraw::llama {

class HiddenStateReader {
 public:
  // It reads this many tokens at a time. From 32 rows on, ggml sends a product to a GPU even if its
  // weights are on the host.
  static constexpr std::uint32_t kBatch = 31;
  static constexpr std::uint32_t kContext = 8 * kBatch;

  // While a reader of this thread is running the model, it skips these logits, and returns true.
  // Whatever sees the context's graphs must call it.
  static bool see(ggml_tensor* logits);

  // Throws Error for a null context.
  explicit HiddenStateReader(llama_context* context);

  // As output_layer_of and calibration_states.
  OutputLayer layer();
  std::vector<float> states();

 private:
  void read(std::span<llama_token> tokens);

  llama_context_ptr context_;
  OutputNodes seen_{"the model's graph has no logits"};
};

}  // namespace tokendraw::llama
