// llama.cpp's backend sampling: narrows a row on a ggml device, and leaves the rest to the host.
#pragma once

#include <llama.h>

#include <optional>
#include <span>

#include "graph/edits.h"
#include "graph/plan.h"

namespace tokendraw::llama {

struct GraphOptions {
  int outputs = 1;  // of one sequence in one batch
  bool own_operator = true;
  // Without a host member nothing would read a marker, or make up for a graph that is left out.
  bool host_follows = true;
};

class Graph {
 public:
  // Plans as much as the device supports, and logs who runs what.
  Graph(Request request, ggml_backend_buffer_type_t buffer_type, const GraphOptions& options);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() = default;

  [[nodiscard]] std::span<const Stage> stages() const {
    return request_.stages().first(plan_.n_stages);
  }

  // Leaves the row as it is where llama.cpp's graph has no room for more nodes.
  void build(ggml_context* context, ggml_cgraph* graph, llama_sampler_data& row);

  // The sequence must not move before the graph has run.
  void set_input(Sequence& sequence);

 private:
  void choose_plan(ggml_backend_dev_t device);
  // Builds into a scratch graph. Returns the name of an operator that the device lacks, or null.
  const char* rehearse(ggml_backend_dev_t device);
  void add_nodes(ggml_context* context, llama_sampler_data& row);
  Narrowed by_operators(const Operators& ops, Tensor logits) const;
  Narrowed by_own_operator(const Operators& ops, Tensor logits);
  void run_kernels(std::span<const float> row, std::span<float> logits, std::span<float> ids);

  Request request_;
  GraphOptions options_;
  Plan plan_;
  std::optional<EditLists> edits_;  // unset with tokendraw's own operator
  std::size_t n_tensors_ = 0;
  bool lacked_room_ = false;
  Sequence* sequence_ = nullptr;
  std::vector<float> padded_;
  std::vector<Candidate> kept_;
};

}  // namespace tokendraw::llama
