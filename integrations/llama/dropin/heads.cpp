#include "dropin/heads.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <thread>

#include "dropin/launch.h"
#include "dropin/libllama.h"
#include "output_layer/reader.h"

namespace tokendraw::dropin {
namespace {

// For more rows than this, the product is bound by arithmetic, and llama.cpp's own is quicker.
constexpr std::int64_t kMostRows = 2 * Head::kRowsAtOnce;

struct Heads {
  std::mutex mutex;
  std::map<const llama_model*, std::unique_ptr<Head>> known;  // null where there can be none
};

// Never destroyed: a program may free its model from a static destructor.
Heads& heads() {
  static auto* const instance = new Heads;
  return *instance;
}

// The parameters grow from build to build, and always start with these three. A struct that is
// passed in memory may be longer than the function expects.
struct AnyContextParams {
  std::uint32_t n_ctx;
  std::uint32_t n_batch;
  std::uint32_t n_ubatch;
  std::uint64_t rest[127];
};

llama_context* new_reading_context(const llama_model* model) {
  const auto defaults = reinterpret_cast<AnyContextParams (*)()>(
      find_original("llama_context_default_params", nullptr));
  const auto init = reinterpret_cast<llama_context* (*)(const llama_model*, AnyContextParams)>(
      find_original("llama_init_from_model", nullptr));
  AnyContextParams params = defaults();
  params.n_ctx = llama::HiddenStateReader::kContext;
  params.n_batch = params.n_ubatch = llama::HiddenStateReader::kBatch;
  llama_context* context = init(model, params);
  const auto threads =
      static_cast<std::int32_t>(std::clamp(std::thread::hardware_concurrency(), 1U, 8U));
  if (context != nullptr) llama_set_n_threads(context, threads, threads);
  return context;
}

std::unique_ptr<Head> make_head(const llama_model* model) {
  try {
    llama::HiddenStateReader reader(new_reading_context(model));
    auto head = std::make_unique<Head>(
        reader.layer(), HeadOptions{.calibration = [&] { return reader.states(); },
                                    .risk = std::strtod(std::getenv(kHeadVariable), nullptr),
                                    .cache = screen_cache(),
                                    .progress = print_progress});
    const Head::Info info = head->info();
    if (info.expected_share >= 1)
      throw Error("head: a screen would be no smaller than the output layer");
    std::fprintf(stderr,
                 "tokendraw: drawing from the hidden state, through a %d-bit screen of %.1f MiB\n",
                 info.bits, static_cast<double>(info.screen_bytes) / 0x1p20);
    return head;
  } catch (const Error& error) {
    std::fprintf(stderr, "tokendraw: --%s, so llama.cpp computes the logits\n", error.what());
    return nullptr;
  }
}

bool has_head(const OutputLayer& layer) {
  const std::scoped_lock lock(heads().mutex);
  return std::ranges::any_of(heads().known, [&](const auto& entry) {
    const OutputLayer* own = entry.second ? &entry.second->layer() : nullptr;
    return own != nullptr && own->weights == layer.weights && own->bias == layer.bias &&
           own->scale == layer.scale && own->soft_cap == layer.soft_cap;
  });
}

}  // namespace

bool wants_heads() {
  static const bool is_wanted = is_serving() && std::getenv(kHeadVariable) != nullptr;
  return is_wanted;
}

void add_head(const llama_model* model) {
  if (!wants_heads()) return;
  if (const std::scoped_lock lock(heads().mutex); !heads().known.try_emplace(model).second) return;
  std::unique_ptr<Head> head = make_head(model);
  const std::scoped_lock lock(heads().mutex);
  heads().known[model] = std::move(head);
}

void remove_head(const llama_model* model) {
  const std::scoped_lock lock(heads().mutex);
  heads().known.erase(model);
}

Head* head_of(const llama_context* context) {
  const std::scoped_lock lock(heads().mutex);
  const auto found = heads().known.find(llama_get_model(context));
  return found != heads().known.end() ? found->second.get() : nullptr;
}

// The logits are the graph's last node unless something in it reads them, as backend samplers do.
TOKENDRAW_STAND_IN ggml_status ggml_backend_sched_graph_compute_async(ggml_backend_sched_t sched,
                                                                      ggml_cgraph* graph) {
  const auto compute = TOKENDRAW_ORIGINAL(ggml_backend_sched_graph_compute_async);
  if (!wants_heads() || ggml_graph_n_nodes(graph) == 0) return compute(sched, graph);
  ggml_tensor* last = ggml_graph_node(graph, -1);
  if (llama::is_output(last) && !llama::HiddenStateReader::see(last)) {
    const llama::OutputNodes found = llama::output_nodes(last);
    if (found.obstacle == nullptr && found.n_rows() <= kMostRows && has_head(found.layer))
      found.skip();
  }
  const ggml_status status = compute(sched, graph);
  if (status == GGML_STATUS_SUCCESS && llama::is_skipped(last)) {
    ggml_backend_sched_synchronize(sched);
    llama::write_hidden_states(last);
  }
  return status;
}

}  // namespace tokendraw::dropin
