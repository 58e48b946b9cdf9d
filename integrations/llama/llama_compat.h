// Every difference between the llama.cpp builds that tokendraw supports, from build 9222 on. Each
// is read from llama.h on its own, so builds that have only some of them work too. The drop-in
// cannot go by the header, and probes the program's libllama instead (dropin/interface.h).
#pragma once

#include <llama.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <type_traits>

namespace tokendraw::llama {

inline constexpr bool kBackendInitTakesOutputs =
    std::is_invocable_v<decltype(llama_sampler_i::backend_init), llama_sampler*,
                        ggml_backend_buffer_type_t, std::uint32_t>;

inline constexpr bool kPenaltiesTakeVocabSize =
    std::is_invocable_v<decltype(llama_sampler_init_penalties), int, int, float, float, float>;

inline constexpr bool kDryTakesContextSize =
    std::is_invocable_v<decltype(llama_sampler_init_dry), const llama_vocab*, int, float, float,
                        int, int, const char**, std::size_t>;

// These are templates so that the branch for another build is never compiled.

template <class Constructor>
llama_sampler* call_penalties(Constructor init, std::int32_t n_vocab, std::int32_t window,
                              float repeat, float frequency, float presence) {
  if constexpr (kPenaltiesTakeVocabSize) {
    return init(n_vocab, window, repeat, frequency, presence);
  } else {
    return init(window, repeat, frequency, presence);
  }
}

inline llama_sampler* init_penalties(std::int32_t n_vocab, std::int32_t window, float repeat,
                                     float frequency, float presence) {
  return call_penalties(llama_sampler_init_penalties, n_vocab, window, repeat, frequency, presence);
}

// The window is not negative.
template <class Constructor>
llama_sampler* call_dry(Constructor init, const llama_vocab* vocab, float multiplier, float base,
                        std::int32_t allowed_length, std::int32_t window,
                        std::span<const char*> breakers) {
  if constexpr (kDryTakesContextSize) {
    return init(vocab, window, multiplier, base, allowed_length, window, breakers.data(),
                breakers.size());
  } else {
    return init(vocab, multiplier, base, allowed_length, window, breakers.data(), breakers.size());
  }
}

// Readies a sampler for a graph with one output per sequence.
template <class Sampler>
bool backend_init(Sampler* sampler, ggml_backend_buffer_type_t buffer_type) {
  if constexpr (kBackendInitTakesOutputs) {
    return sampler->iface->backend_init(sampler, buffer_type, 1);
  } else {
    return sampler->iface->backend_init(sampler, buffer_type);
  }
}

template <class Params = llama_context_params>
inline constexpr bool kCapsOutputs = requires { &Params::n_outputs_max; };

// Builds without these fields reserve outputs for a whole batch.
template <class Params>
void set_outputs_per_sequence(Params& params, [[maybe_unused]] std::uint32_t count) {
  if constexpr (kCapsOutputs<Params>) params.n_outputs_max = std::max(params.n_seq_max, 1U) * count;
  if constexpr (requires { params.n_outputs_max_per_seq; }) params.n_outputs_max_per_seq = count;
}

template <class Params>
void set_other_context(Params& params, [[maybe_unused]] llama_context* other) {
  if constexpr (requires { params.ctx_other; }) params.ctx_other = other;
}

}  // namespace tokendraw::llama
