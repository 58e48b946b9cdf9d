#include "adapter/part.h"

#include <exception>
#include <type_traits>

#include "llama_compat.h"

namespace tokendraw::llama {
namespace {

template <class Call>
auto guarded(const llama_sampler* sampler, Call call) {
  Part& part = *static_cast<Part*>(sampler->ctx);
  try {
    return call(part);
  } catch (const std::exception& error) {
    log(GGML_LOG_LEVEL_ERROR, error.what());
    return std::invoke_result_t<Call, Part&>();
  }
}

struct ChangedEntries {
  static bool backend_init(llama_sampler* sampler, ggml_backend_buffer_type_t buffer_type,
                           std::uint32_t outputs) {
    return guarded(sampler,
                   [&](Part& part) { return part.attach(buffer_type, static_cast<int>(outputs)); });
  }
  static void copy_state(const llama_sampler* source, llama_sampler* target) {
    guarded(target, [&](Part& part) { part.copy_state(*part_of(source)); });
  }
};

// A later libllama may look for more entries, and must find them empty.
struct PaddedInterface {
  llama_sampler_i entries{};
  void* spare[16]{};
};

PaddedInterface make_interface(bool takes_tokens) {
  llama_sampler_i entries{};
  entries.name = [](const llama_sampler* sampler) { return part_of(sampler)->name(); };
  entries.accept = [](llama_sampler* sampler, llama_token token) {
    guarded(sampler, [&](Part& part) { part.accept(token); });
  };
  if (!takes_tokens) entries.accept = nullptr;
  entries.apply = [](llama_sampler* sampler, llama_token_data_array* candidates) {
    guarded(sampler, [&](Part& part) { part.apply(*candidates); });
  };
  entries.reset = [](llama_sampler* sampler) {
    guarded(sampler, [](Part& part) { part.reset(); });
  };
  entries.clone = [](const llama_sampler* sampler) {
    return guarded(sampler, [](const Part& part) { return to_sampler(part.clone()); });
  };
  entries.free = [](llama_sampler* sampler) { delete part_of(sampler); };
  entries.backend_apply = [](llama_sampler* sampler, ggml_context* context, ggml_cgraph* graph,
                             llama_sampler_data* row) {
    guarded(sampler, [&](Part& part) { part.build(context, graph, *row); });
  };
  entries.backend_set_input = [](llama_sampler* sampler) {
    guarded(sampler, [](Part& part) { part.set_input(); });
  };
  set_changed_entries<ChangedEntries>(entries);
  return {entries};
}

llama_sampler_i* interface(bool takes_tokens) {
  static PaddedInterface padded[] = {make_interface(false), make_interface(true)};
  return &padded[takes_tokens ? 1 : 0].entries;
}

}  // namespace

llama_sampler* to_sampler(std::unique_ptr<Part> part) {
  llama_sampler_i* entries = interface(part->takes_tokens());
  return llama_sampler_init(entries, part.release());
}

Part* part_of(const llama_sampler* sampler) {
  const bool ours =
      sampler != nullptr && sampler->iface == interface(sampler->iface->accept != nullptr);
  return ours ? static_cast<Part*>(sampler->ctx) : nullptr;
}

void log(ggml_log_level level, const std::string& message) {
  ggml_log_callback callback = nullptr;
  void* user_data = nullptr;
  llama_log_get(&callback, &user_data);
  if (callback != nullptr) callback(level, ("tokendraw: " + message + "\n").c_str(), user_data);
}

}  // namespace tokendraw::llama
