#include "adapter/chain_member.h"

#include <cstddef>
#include <exception>
#include <type_traits>

#include "llama_compat.h"

namespace tokendraw::llama {
namespace {

template <class Call>
auto guarded(const llama_sampler* sampler, Call call) {
  ChainMember& member = *static_cast<ChainMember*>(sampler->ctx);
  try {
    return call(member);
  } catch (const std::exception& error) {
    log(GGML_LOG_LEVEL_ERROR, error.what());
    return std::invoke_result_t<Call, ChainMember&>();
  }
}

bool backend_init_takes_outputs = kBackendInitTakesOutputs;

// llama_sampler_i as the newest llama.cpp has it. An older libllama reads only the entries that it
// knows, and a later one must find its further entries empty.
struct Entries {
  decltype(llama_sampler_i::name) name;
  decltype(llama_sampler_i::accept) accept;
  decltype(llama_sampler_i::apply) apply;
  decltype(llama_sampler_i::reset) reset;
  decltype(llama_sampler_i::clone) clone;
  decltype(llama_sampler_i::free) free;
  bool (*backend_init)(llama_sampler*, ggml_backend_buffer_type_t, std::uint32_t outputs);
  decltype(llama_sampler_i::backend_accept) backend_accept;
  decltype(llama_sampler_i::backend_apply) backend_apply;
  decltype(llama_sampler_i::backend_set_input) backend_set_input;
  void (*backend_reset)(llama_sampler*);  // stays empty: our graphs keep nothing of a build
  void (*copy_state)(const llama_sampler* source, llama_sampler* target);
  void* spare[16];
};
static_assert(offsetof(Entries, backend_set_input) == offsetof(llama_sampler_i, backend_set_input));

Entries make_entries(bool takes_tokens) {
  Entries entries{};
  entries.name = [](const llama_sampler* sampler) { return chain_member_of(sampler)->name(); };
  entries.accept = [](llama_sampler* sampler, llama_token token) {
    guarded(sampler, [&](ChainMember& member) { member.accept(token); });
  };
  if (!takes_tokens) entries.accept = nullptr;
  entries.apply = [](llama_sampler* sampler, llama_token_data_array* candidates) {
    guarded(sampler, [&](ChainMember& member) { member.apply(*candidates); });
  };
  entries.reset = [](llama_sampler* sampler) {
    guarded(sampler, [](ChainMember& member) { member.reset(); });
  };
  entries.clone = [](const llama_sampler* sampler) {
    return guarded(sampler, [](const ChainMember& member) { return to_sampler(member.clone()); });
  };
  entries.free = [](llama_sampler* sampler) { delete chain_member_of(sampler); };
  entries.backend_init = [](llama_sampler* sampler, ggml_backend_buffer_type_t buffer_type,
                            std::uint32_t outputs) {
    // Where libllama passes no third argument, its register holds anything.
    const int count = backend_init_takes_outputs ? static_cast<int>(outputs) : 1;
    return guarded(sampler, [&](ChainMember& member) { return member.attach(buffer_type, count); });
  };
  entries.backend_apply = [](llama_sampler* sampler, ggml_context* context, ggml_cgraph* graph,
                             llama_sampler_data* row) {
    guarded(sampler, [&](ChainMember& member) { member.build(context, graph, *row); });
  };
  entries.backend_set_input = [](llama_sampler* sampler) {
    guarded(sampler, [](ChainMember& member) { member.set_input(); });
  };
  entries.copy_state = [](const llama_sampler* source, llama_sampler* target) {
    guarded(target, [&](ChainMember& member) { member.copy_state(*chain_member_of(source)); });
  };
  return entries;
}

llama_sampler_i* interface(bool takes_tokens) {
  static Entries entries[] = {make_entries(false), make_entries(true)};
  return reinterpret_cast<llama_sampler_i*>(&entries[takes_tokens ? 1 : 0]);
}

}  // namespace

void set_backend_init_takes_outputs(bool takes_outputs) {
  backend_init_takes_outputs = takes_outputs;
}

llama_sampler* to_sampler(std::unique_ptr<ChainMember> member) {
  llama_sampler_i* entries = interface(member->takes_tokens());
  return llama_sampler_init(entries, member.release());
}

ChainMember* chain_member_of(const llama_sampler* sampler) {
  const bool ours = sampler != nullptr &&
                    (sampler->iface == interface(false) || sampler->iface == interface(true));
  return ours ? static_cast<ChainMember*>(sampler->ctx) : nullptr;
}

void log(ggml_log_level level, const std::string& message) {
  ggml_log_callback callback = nullptr;
  void* user_data = nullptr;
  llama_log_get(&callback, &user_data);
  if (callback != nullptr) callback(level, ("tokendraw: " + message + "\n").c_str(), user_data);
}

}  // namespace tokendraw::llama
