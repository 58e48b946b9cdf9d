#include "device/device.h"

#include <algorithm>
#include <cstdio>

#include "llama_compat.h"
#include "tokendraw/types.h"

namespace tokendraw::llama {
namespace {

template <class T>
std::vector<T> read(const ggml_tensor* tensor) {
  if (tensor == nullptr) return {};
  std::vector<T> values(ggml_nelements(tensor));
  ggml_backend_tensor_get(tensor, values.data(), 0, values.size() * sizeof(T));
  return values;
}

void load_backends() {
  if (ggml_backend_reg_count() == 0) ggml_backend_load_all();
}

}  // namespace

void log_only_problems() {
  llama_log_set(
      [](ggml_log_level level, const char* text, void* /*user_data*/) {
        if (level == GGML_LOG_LEVEL_WARN || level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
      },
      nullptr);
}

Device::Device(const std::string& name) {
  load_backends();
  device_ = ggml_backend_dev_by_name(name.c_str());
  if (device_ != nullptr) return;
  std::string message = "device: ggml has none named " + name + "; it has";
  for (const std::string& known : names()) message += " " + known;
  throw Error(message);
}

std::vector<std::string> Device::names() {
  load_backends();
  std::vector<std::string> names(ggml_backend_dev_count());
  for (std::size_t i = 0; i < names.size(); ++i) {
    names[i] = ggml_backend_dev_name(ggml_backend_dev_get(i));
  }
  return names;
}

ggml_backend_ptr Device::open() const {
  ggml_backend_ptr backend(ggml_backend_dev_init(device_, nullptr));
  if (!backend) throw Error("device: " + name() + " cannot be opened");
  // A row is too little work to share.
  ggml_backend_reg_t registry = ggml_backend_dev_backend_reg(device_);
  if (void* set = ggml_backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads")) {
    reinterpret_cast<ggml_backend_set_n_threads_t>(set)(backend.get(), 1);
  }
  return backend;
}

llama_token_data_array fill_candidates(std::span<const float> logits,
                                       std::vector<llama_token_data>& storage) {
  const auto size = static_cast<Token>(logits.size());
  storage.resize(size);
  for (Token id = 0; id < size; ++id) storage[id] = {id, logits[id], 0};
  return {storage.data(), storage.size(), -1, false};
}

GraphRunner::GraphRunner(const Device& device, llama_sampler* chain, std::int32_t n_vocab)
    : chain_(chain),
      context_(ggml_init({GGML_DEFAULT_GRAPH_SIZE * ggml_tensor_overhead() + ggml_graph_overhead(),
                          nullptr, true})),
      backend_(device.open()),
      graph_(ggml_new_graph(context_.get())),
      row_(ggml_new_tensor_1d(context_.get(), GGML_TYPE_F32, n_vocab)),
      outputs_{.logits = row_} {
  ggml_set_input(row_);
  ggml_set_output(row_);
  ggml_backend_buffer_type_t buffer_type = ggml_backend_get_default_buffer_type(backend_.get());
  allocator_.reset(ggml_gallocr_new(buffer_type));
  backend_init(chain, buffer_type);
  chain->iface->backend_apply(chain, context_.get(), graph_, &outputs_);
  for (auto* output : {outputs_.logits, outputs_.probs, outputs_.sampled, outputs_.candidates}) {
    if (output == nullptr) continue;
    ggml_set_output(output);
    if (output->view_src != nullptr) ggml_set_output(output->view_src);
    ggml_build_forward_expand(graph_, output);
  }
  for (int i = 0; i < ggml_graph_n_nodes(graph_); ++i) {
    const ggml_tensor* node = ggml_graph_node(graph_, i);
    if (!ggml_backend_supports_op(backend_.get(), node)) {
      throw Error("device: " + device.name() + " cannot run " + ggml_op_desc(node));
    }
  }
  if (!ggml_gallocr_alloc_graph(allocator_.get(), graph_)) {
    throw Error("device: " + device.name() + " has no memory for the graph");
  }
}

bool GraphRunner::offloaded() const { return ggml_graph_n_nodes(graph_) > 0; }

void GraphRunner::upload(std::span<const float> logits) {
  ggml_backend_tensor_set(row_, logits.data(), 0, ggml_nbytes(row_));
}

llama_token_data_array GraphRunner::apply() {
  llama_token_data_array array = narrow();
  if (outputs_.sampled == nullptr) {
    llama_sampler_apply(chain_, &array);
    return array;
  }
  // llama.cpp returns a token from the graph even if it is no candidate.
  const Token token = read<Token>(outputs_.sampled).front();
  const auto place = std::ranges::find(candidates_, token, &llama_token_data::id);
  const std::int64_t selected = place - candidates_.begin();
  if (place == candidates_.end()) candidates_.push_back({token, 0, 1});
  return {candidates_.data(), candidates_.size(), selected, false};
}

llama_token_data_array GraphRunner::narrow() {
  chain_->iface->backend_set_input(chain_);
  if (offloaded() && ggml_backend_graph_compute(backend_.get(), graph_) != GGML_STATUS_SUCCESS) {
    throw Error("device: the graph failed");
  }
  const llama_token_data_array array = fill_candidates(read<float>(outputs_.logits), candidates_);
  const std::vector<Token> ids = read<Token>(outputs_.candidates);
  const std::vector<float> probabilities = read<float>(outputs_.probs);
  for (std::size_t i = 0; i < ids.size(); ++i) array.data[i].id = ids[i];
  for (std::size_t i = 0; i < probabilities.size(); ++i) array.data[i].p = probabilities[i];
  return array;
}

}  // namespace tokendraw::llama
