#include "output_layer/output_nodes.h"

#include <ggml-backend.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "output_layer/q8_0.h"

namespace tokendraw::llama {
namespace {

// A NaN that no arithmetic gives.
constexpr std::uint32_t kMarker = 0x7FC7D0D5;

// Operators are numbered differently from build to build, and keep their names.
bool is(const ggml_tensor* node, std::string_view name) { return ggml_op_desc(node) == name; }

bool is_on_host(const ggml_tensor* tensor) {
  return tensor->buffer != nullptr && ggml_backend_buffer_is_host(tensor->buffer);
}

bool is_weight(const ggml_tensor* tensor) {
  return is_on_host(tensor) && ggml_is_contiguous(tensor) &&
         ggml_backend_buffer_get_usage(tensor->buffer) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
}

// A skipped node holds this address. It differs between the adapter and the drop-in, so in a
// program that has both, only one of them writes the node.
const auto kSkippedHere = reinterpret_cast<std::uintptr_t>(&kMarker);

// Returns false for a type that cannot be read.
bool describe_weights(const ggml_tensor* weights, OutputLayer& layer) {
  layer.weights = weights->data;
  layer.width = static_cast<std::int32_t>(weights->ne[0]);
  layer.n_vocab = static_cast<std::int32_t>(weights->ne[1]);
  layer.row_bytes = static_cast<std::int64_t>(weights->nb[1]);
  if (weights->type == GGML_TYPE_F16) {
    layer.type = DType::f16;
  } else if (weights->type == GGML_TYPE_BF16) {
    layer.type = DType::bf16;
  } else if (weights->type == GGML_TYPE_Q8_0) {
    layer.decode = decode_q8_0;
  } else if (weights->type != GGML_TYPE_F32) {
    layer.decode = ggml_get_type_traits(weights->type)->to_float;
    return layer.decode != nullptr;
  }
  return true;
}

}  // namespace

bool is_output(const ggml_tensor* node) {
  return std::string_view(node->name) == "result_output" && node->op != GGML_OP_NONE;
}

OutputNodes output_nodes(ggml_tensor* logits) {
  OutputNodes found;
  ggml_tensor* node = logits;
  const auto step_back = [&] { found.nodes.push_back(std::exchange(node, node->src[0])); };
  const auto take_scales = [&] {
    float product = 1;
    // Its parameters are a factor, and a term that it adds.
    for (; is(node, "SCALE") && node->op_params[1] == 0; step_back())
      product *= std::bit_cast<float>(node->op_params[0]);
    return product;
  };
  OutputLayer& layer = found.layer;
  layer.scale = take_scales();
  if (is(node, "TANH")) {
    step_back();
    layer.soft_cap = layer.scale;
    layer.scale *= take_scales();
  }
  if (is(node, "ADD") && is_weight(node->src[1]) && node->src[1]->type == GGML_TYPE_F32 &&
      ggml_nelements(node->src[1]) == logits->ne[0]) {
    layer.bias = static_cast<const float*>(node->src[1]->data);
    step_back();
  }
  if (!is(node, "MUL_MAT") || !(layer.scale > 0 && layer.soft_cap >= 0))
    return {"more follows the output layer than a bias, a scale and a soft cap"};
  if (!is_weight(node->src[0]) || !is_on_host(node->src[1]) || !is_on_host(node) ||
      !std::ranges::all_of(found.nodes, is_on_host))
    return {"the output layer is on a GPU, or was repacked for this processor"};
  const bool is_read = describe_weights(node->src[0], layer);
  found.hidden = node->src[1];
  step_back();
  if (!is_read || layer.width >= layer.n_vocab || layer.width > kMaxWidth ||
      found.hidden->type != GGML_TYPE_F32 || !ggml_is_contiguous(found.hidden) ||
      ggml_nrows(found.hidden) != found.n_rows()) {
    return {"the output layer has an unusual type or shape"};
  }
  return found;
}

// The nodes have been given to back ends, and the only operator that they all have is none at all.
void OutputNodes::skip() const {
  for (ggml_tensor* node : nodes) node->op = GGML_OP_NONE;
  ggml_tensor* logits = nodes.front();
  std::memcpy(logits->op_params, &kSkippedHere, sizeof kSkippedHere);
  logits->src[0] = hidden;
  logits->src[1] = nullptr;
}

bool is_skipped(const ggml_tensor* node) {
  return node->op == GGML_OP_NONE &&
         std::memcmp(node->op_params, &kSkippedHere, sizeof kSkippedHere) == 0;
}

void write_hidden_states(ggml_tensor* logits) {
  // Where other nodes lay between the two, the allocator may have given them the same memory.
  const ggml_tensor* hidden = logits->src[0];
  const auto* first = static_cast<const float*>(hidden->data);
  const std::vector states(first, first + ggml_nelements(hidden));
  for (std::int64_t i = 0; i < hidden->ne[1]; ++i) {
    float* row = static_cast<float*>(logits->data) + i * logits->ne[0];
    std::memcpy(row, &kMarker, sizeof kMarker);
    std::copy_n(&states[i * hidden->ne[0]], hidden->ne[0], row + 1);
  }
}

const float* hidden_in(const float* row) {
  return row != nullptr && std::bit_cast<std::uint32_t>(*row) == kMarker ? row + 1 : nullptr;
}

}  // namespace tokendraw::llama
