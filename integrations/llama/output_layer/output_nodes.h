// Finds the output layer at the end of a model's graph, and keeps it from running.
#pragma once

#include <ggml.h>

#include <vector>

#include "tokendraw/head.h"

namespace tokendraw::llama {

struct OutputNodes {
  // Null where a head can take the nodes' place, and otherwise the reason why it cannot.
  const char* obstacle = nullptr;
  OutputLayer layer;
  ggml_tensor* hidden = nullptr;
  std::vector<ggml_tensor*> nodes;  // from the logits back to the product

  [[nodiscard]] std::int64_t n_rows() const { return hidden->ne[1]; }

  // The graph has been allocated. From now on these nodes do nothing when it runs.
  void skip() const;
};

// Whether the node is a graph's logits, and has not been skipped.
bool is_output(const ggml_tensor* node);
OutputNodes output_nodes(ggml_tensor* logits);

// Whether the node is the logits of nodes that were skipped.
bool is_skipped(const ggml_tensor* node);
// Comes after each run of such a graph. Each row of the logits gets a marker, and then the hidden
// state. So the state goes wherever llama.cpp copies or sorts its rows.
void write_hidden_states(ggml_tensor* logits);

// The hidden state in a row of a graph that was skipped. Null for a row of real logits.
const float* hidden_in(const float* row);

}  // namespace tokendraw::llama
