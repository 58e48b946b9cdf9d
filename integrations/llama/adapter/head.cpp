#include "output_layer/reader.h"
#include "tokendraw/llama_head.hpp"

namespace tokendraw::llama {
namespace {

// The scheduler asks about a back end's nodes before it runs any. It then runs them together, up to
// the one whose result we want to see, and shows us that one.
bool skip_when_asked(ggml_tensor* node, bool is_asking, void* /*user_data*/) {
  if (!is_asking) {
    write_hidden_states(node);
    return true;
  }
  if (is_output(node) && !HiddenStateReader::see(node)) {
    if (const OutputNodes found = output_nodes(node); found.obstacle == nullptr) found.skip();
  }
  return is_skipped(node);
}

HiddenStateReader reader_for(llama_model* model, std::int32_t threads) {
  llama_context_params params = llama_context_default_params();
  params.n_ctx = HiddenStateReader::kContext;
  params.n_batch = params.n_ubatch = HiddenStateReader::kBatch;
  params.n_threads = params.n_threads_batch = threads;
  skip_output_layer(params);
  return HiddenStateReader(llama_init_from_model(model, params));
}

}  // namespace

OutputLayer output_layer_of(llama_model* model) { return reader_for(model, 1).layer(); }

std::vector<float> calibration_states(llama_model* model, std::int32_t threads) {
  return reader_for(model, threads).states();
}

void skip_output_layer(llama_context_params& params) { params.cb_eval = skip_when_asked; }

Logits rows_of(const Head& head, std::span<const float> logits) {
  return !logits.empty() && hidden_in(logits.data()) != nullptr ? head(logits.subspan(1)) : logits;
}

}  // namespace tokendraw::llama
