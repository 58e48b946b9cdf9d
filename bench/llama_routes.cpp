#include "llama_routes.h"

#include <dlfcn.h>

#include "llama_compat.h"
#include "tokendraw/llama.hpp"

namespace tokendraw::bench {
namespace {

// The drop-in may have been preloaded, so each maker's functions come from its own library.
void* find(Maker maker, const char* name) {
  Dl_info libllama{};
  dladdr(dlsym(RTLD_DEFAULT, "llama_sampler_init"), &libllama);
  void* library = dlopen(maker == Maker::dropin ? TOKENDRAW_DROPIN : libllama.dli_fname, RTLD_LAZY);
  if (library == nullptr) throw Error(dlerror());
  return dlsym(library, name);
}

// Looks each function up once.
#define OF_MAKER(name)                                                                        \
  [maker] {                                                                                   \
    static void* const found[] = {find(Maker::llama_cpp, #name), find(Maker::dropin, #name)}; \
    return reinterpret_cast<decltype(&(name))>(found[maker == Maker::dropin ? 1 : 0]);        \
  }()
#define INIT(name) OF_MAKER(llama_sampler_init_##name)

llama_sampler_ptr tools_chain(Maker maker, const Workload& workload) {
  const Settings& s = workload.request.settings();
  const std::int32_t n_vocab = workload.request.n_vocab();
  const auto temperature = static_cast<float>(s.temperature);
  const auto window = [&](std::int32_t last_n) {
    return last_n >= 0 ? last_n : workload.length + tools::kMostSteps;
  };
  llama_sampler_ptr chain(llama_sampler_chain_init({.no_perf = true}));
  const auto add = [&](llama_sampler* member) {
    OF_MAKER(llama_sampler_chain_add)(chain.get(), member);
  };
  std::vector<llama_logit_bias> biases;
  biases.reserve(s.logit_bias.size());
  for (const auto [token, bias] : s.logit_bias) biases.push_back({token, bias});
  if (!biases.empty()) {
    add(INIT(logit_bias)(n_vocab, static_cast<std::int32_t>(biases.size()), biases.data()));
  }
  if (s.mirostat == 2) {
    add(INIT(temp)(temperature));
    add(INIT(mirostat_v2)(1, s.mirostat_tau, s.mirostat_eta));
    return chain;
  }
  const char* breakers[] = {"\n", ":", "\"", "*"};
  const llama_vocab* vocab = workload.model != nullptr ? workload.model->vocab() : nullptr;
  add(llama::call_penalties(INIT(penalties), n_vocab, window(s.repeat_last_n.value_or(64)),
                            s.repeat_penalty, s.frequency_penalty, s.presence_penalty));
  add(llama::call_dry(INIT(dry), vocab, s.dry_multiplier, s.dry_base, s.dry_allowed_length,
                      window(s.dry_penalty_last_n), breakers));
  add(INIT(top_n_sigma)(s.top_n_sigma));
  add(INIT(top_k)(s.top_k));
  add(INIT(typical)(s.typical_p, s.min_keep));
  add(INIT(top_p)(s.top_p, s.min_keep));
  add(INIT(min_p)(s.min_p, s.min_keep));
  add(INIT(xtc)(s.xtc_probability, s.xtc_threshold, s.min_keep, 1));
  add(INIT(temp_ext)(temperature, s.dynatemp_range, s.dynatemp_exponent));
  add(INIT(dist)(1));
  return chain;
}

std::span<const float> row_of(const Rows& rows, std::size_t row) {
  return {rows.data<float>(row), rows.width()};
}

Token selected(const llama_token_data_array& array) { return array.data[array.selected].id; }

}  // namespace

bool has_dropin() { return sizeof(TOKENDRAW_DROPIN) > 1; }

llama_sampler_ptr make_chain(Maker maker, const Workload& workload) {
  llama_sampler_ptr chain = maker == Maker::adapter ? llama::make_sampler(workload.request)
                                                    : tools_chain(maker, workload);
  for (const Token token : workload.prompt()) llama_sampler_accept(chain.get(), token);
  return chain;
}

llama_sampler_ptr clone_chain(Maker maker, const llama_sampler* chain) {
  return llama_sampler_ptr(OF_MAKER(llama_sampler_clone)(chain));
}

Token draw_from_array(llama_sampler* chain, const Rows& rows, std::size_t row) {
  thread_local std::vector<llama_token_data> candidates;
  llama_token_data_array array = llama::fill_candidates(row_of(rows, row), candidates);
  if (chain == nullptr) return kNoToken;
  llama_sampler_apply(chain, &array);
  return selected(array);
}

Route::Route(llama_sampler_ptr chain, const Workload& workload, const Rows& rows,
             const llama::Device* device)
    : chain_(std::move(chain)), workload_(workload), rows_(rows), position_(workload.length) {
  if (device != nullptr) graph_.emplace(*device, chain_.get(), workload.request.n_vocab());
}

Token Route::step(std::size_t row) {
  const Token token = graph_ ? selected(graph_->apply()) : draw_from_array(chain(), rows_, row);
  llama_sampler_accept(chain(), workload_.accepted(position_++, token));
  return token;
}

void Route::check() {
  Tokendraw engine(workload_, rows_);
  for (std::size_t row = 0; row < rows_.count(); ++row) {
    if (graph_) graph_->upload(row_of(rows_, row));
    const Token token = engine.draw(row).token;
    engine.sequence.accept(workload_.accepted(position_, token));
    if (step(row) != token) throw Error("a route through llama.cpp drew another token");
  }
}

tools::Contender Route::contender() {
  return {[this](std::size_t row) { step(row); },
          [this] {
            if (graph_) graph_->upload(row_of(rows_, 0));
          },
          graph_ ? nullptr : &rows_};
}

}  // namespace tokendraw::bench
