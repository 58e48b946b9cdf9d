#include "graph/graph.h"

#include <algorithm>
#include <string>

#include "adapter/chain_member.h"
#include "adapter/host.h"

namespace tokendraw::llama {
namespace {

// A device passes over every entry of a list, used or not. Past this, copying the row is quicker.
constexpr std::int32_t kLongestList = 16384;

// Build 9222 sizes its graph for the model alone, and aborts if it overflows. The weights count
// toward that size too, and every later sequence needs a node.
bool has_room(ggml_context* context, ggml_cgraph* graph, std::size_t n_tensors) {
  constexpr std::size_t kMostSequences = 256;
  const std::size_t size = ggml_graph_size(graph);
  const std::size_t free_bytes = ggml_get_mem_size(context) - ggml_used_mem(context);
  return ggml_graph_n_nodes(graph) + n_tensors + kMostSequences + size / 6 <= size &&
         (n_tensors + kMostSequences) * ggml_tensor_overhead() <= free_bytes;
}

}  // namespace

Graph::Graph(Request request, ggml_backend_buffer_type_t buffer_type, const GraphOptions& options)
    : request_(std::move(request)), options_(options) {
  ggml_backend_dev_t device = ggml_backend_buft_get_device(buffer_type);
  choose_plan(device);
  if (edits_) edits_->allocate(buffer_type);
  log(GGML_LOG_LEVEL_INFO,
      describe_split(request_, plan_.n_stages, ggml_backend_buft_name(buffer_type)));
}

void Graph::choose_plan(ggml_backend_dev_t device) {
  // With several outputs, the later ones follow tokens that have not been accepted yet.
  PlanLimits limits{.history = options_.outputs <= 1};
  const bool on_cpu =
      device == nullptr || ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU;
  if (on_cpu && options_.own_operator) {
    plan_ = plan_own_operator(request_, limits);
    if (plan_.n_stages > 0) rehearse(nullptr);
    return;
  }
  limits.edits = kLongestList;
  for (;; limits.n_stages = plan_.n_stages - 1) {
    plan_ = plan_operators(request_, limits);
    edits_.emplace(request_, plan_.n_edits);
    const char* missing = plan_.n_stages > 0 ? rehearse(device) : nullptr;
    if (missing == nullptr) return;
    log(GGML_LOG_LEVEL_WARN, std::string(ggml_backend_dev_name(device)) + " cannot run " + missing +
                                 ", so " + names_of(stages().last(1)) + " goes to the host");
  }
}

const char* Graph::rehearse(ggml_backend_dev_t device) {
  const ggml_context_ptr context(
      ggml_init({GGML_DEFAULT_GRAPH_SIZE * ggml_tensor_overhead(), nullptr, /*no_alloc=*/true}));
  llama_sampler_data row{ggml_new_tensor_1d(context.get(), GGML_TYPE_F32, request_.n_vocab())};
  add_nodes(context.get(), row);
  n_tensors_ = 3 * plan_.n_edits;
  for (Tensor tensor = ggml_get_first_tensor(context.get()); tensor != nullptr;
       tensor = ggml_get_next_tensor(context.get(), tensor)) {
    if (device != nullptr && !ggml_backend_dev_supports_op(device, tensor)) {
      return ggml_op_desc(tensor);
    }
    ++n_tensors_;
  }
  return nullptr;
}

void Graph::build(ggml_context* context, ggml_cgraph* graph, llama_sampler_data& row) {
  if (!options_.host_follows) return add_nodes(context, row);
  // Edits and ties go by id, which a row that an earlier sampler narrowed has lost.
  if (row.candidates != nullptr) return;
  if (has_room(context, graph, n_tensors_)) return add_nodes(context, row);
  if (!std::exchange(lacked_room_, true)) {
    log(GGML_LOG_LEVEL_WARN, "llama.cpp's graph is full, so the host runs " + names_of(stages()));
  }
}

void Graph::add_nodes(ggml_context* context, llama_sampler_data& row) {
  const Operators ops(context);
  const std::int64_t size = std::min<std::int64_t>(Operators::size(row.logits), request_.n_vocab());
  Tensor logits = ops.first(ops.flat(row.logits), size);
  const Narrowed narrowed = edits_ ? by_operators(ops, logits) : by_own_operator(ops, logits);
  row.logits = narrowed.logits;
  row.candidates =
      row.candidates == nullptr ? narrowed.ids : ops.gather(row.candidates, narrowed.ids);
  if (options_.host_follows) row.probs = ggml_fill(ops, narrowed.logits, marker_of(plan_.done));
}

Narrowed Graph::by_operators(const Operators& ops, Tensor logits) const {
  const std::int64_t size = Operators::size(logits);
  const std::int64_t needed = plan_.n_edits > 0 ? request_.n_vocab() + 1 : size;
  const std::int64_t padded = GGML_PAD(needed, Operators::kGroup);
  Tensor row = padded > size ? ops.append_banned(logits, padded - size) : logits;
  return apply_cuts(ops, edits_->apply(ops, row), size, plan_.cuts);
}

Narrowed Graph::by_own_operator(const Operators& ops, Tensor logits) {
  // An operator has one result, so the ids follow the logits in it.
  const ggml_custom_op_t run = [](Tensor result, int thread, int /*threads*/, void* self) {
    if (thread != 0) return;
    const std::span row(static_cast<const float*>(result->src[0]->data), result->src[0]->ne[0]);
    const std::span both(static_cast<float*>(result->data), result->ne[0]);
    static_cast<Graph*>(self)->run_kernels(row, both.first(both.size() / 2),
                                           both.last(both.size() / 2));
  };
  const std::int64_t width = narrowed_width(plan_.cuts, Operators::size(logits));
  Tensor both = ggml_custom_4d(ops, GGML_TYPE_F32, 2 * width, 1, 1, 1, &logits, 1, run, 1, this);
  return {ggml_cont(ops, ops.first(both, width)),
          ops.indices(ggml_view_1d(ops, both, width, width * sizeof(float)))};
}

void Graph::run_kernels(std::span<const float> row, std::span<float> logits, std::span<float> ids) {
  Draw draw{.status = Status::no_candidate};
  try {
    Host& host = Host::of_this_thread();
    const std::int32_t n_vocab = request_.n_vocab();
    const bool is_short = std::cmp_less(row.size(), n_vocab);
    if (is_short) {
      padded_.assign(row.begin(), row.end());
      padded_.resize(n_vocab, -INFINITY);
    }
    kept_.resize(logits.size());
    // The edits, and the last stage, which is the cut at a count.
    split::StageSet skipped = 0;
    for (std::size_t i = plan_.n_edits; i + 1 < plan_.n_stages; ++i) {
      skipped |= split::set_of(stages()[i]);
    }
    const DrawOptions options{.last_stage = static_cast<std::int32_t>(plan_.n_edits + 1),
                              .kept = kept_};
    if (sequence_ != nullptr) {
      draw = split::draw_without(skipped, host.sampler(n_vocab), *sequence_,
                                 is_short ? Logits(padded_) : Logits(row), options);
    }
  } catch (const std::exception& error) {
    log(GGML_LOG_LEVEL_ERROR, error.what());
  }
  std::ranges::fill(logits, draw.status == Status::nan ? NAN : -INFINITY);
  std::ranges::fill(ids, 0.0F);
  for (std::int32_t i = 0; i < draw.n_kept; ++i) {
    logits[i] = kept_[i].logit;
    ids[i] = static_cast<float>(kept_[i].id);
  }
}

void Graph::set_input(Sequence& sequence) {
  sequence_ = &sequence;
  if (edits_) edits_->upload(sequence);
}

}  // namespace tokendraw::llama
