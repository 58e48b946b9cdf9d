// Every difference between the llama.cpp builds that tokendraw supports, from build 9222 on. Each
// is read from llama.h on its own, so builds that have only some of them work too.
#pragma once

#include <llama.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>

namespace tokendraw::llama {

// backend_reset needs no test: our graphs keep nothing of a build, so the entry stays empty.
template <class Interface = llama_sampler_i>
inline constexpr bool kHasCopyState = requires { &Interface::copy_state; };

inline constexpr bool kBackendInitTakesOutputs =
    std::is_invocable_v<decltype(llama_sampler_i::backend_init), llama_sampler*,
                        ggml_backend_buffer_type_t, std::uint32_t>;

inline constexpr bool kPenaltiesTakeVocabSize =
    std::is_invocable_v<decltype(llama_sampler_init_penalties), int, int, float, float, float>;

inline constexpr bool kDryTakesContextSize =
    std::is_invocable_v<decltype(llama_sampler_init_dry), const llama_vocab*, int, float, float,
                        int, int, const char**, std::size_t>;

// The drop-in defines these two constructors, so it needs their parameters spelled out. The build
// sets each macro that is tested here from the constant of the same name above.
#if TOKENDRAW_kPenaltiesTakeVocabSize
#define TOKENDRAW_IF_PENALTIES_TAKE_VOCAB_SIZE(parameter) parameter,
#else
#define TOKENDRAW_IF_PENALTIES_TAKE_VOCAB_SIZE(parameter)
#endif
#if TOKENDRAW_kDryTakesContextSize
#define TOKENDRAW_IF_DRY_TAKES_CONTEXT_SIZE(parameter) parameter,
#else
#define TOKENDRAW_IF_DRY_TAKES_CONTEXT_SIZE(parameter)
#endif

// The window that llama_sampler_init_dry's arguments amount to.
inline std::int32_t dry_window(std::int32_t context_size, std::int32_t last_n) {
  return last_n == -1 ? context_size : std::max(0, std::min(last_n, context_size));
}
inline std::int32_t dry_window(std::int32_t last_n) { return std::max(0, last_n); }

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

// Fills the entries that differ from `Hooks::backend_init(sampler, buffer_type, outputs per
// sequence)` and `Hooks::copy_state(source, target)`.
template <class Hooks, class Interface>
void set_changed_entries(Interface& interface) {
  if constexpr (kBackendInitTakesOutputs) {
    interface.backend_init = Hooks::backend_init;
  } else {
    interface.backend_init = [](llama_sampler* sampler, ggml_backend_buffer_type_t buffer_type) {
      return Hooks::backend_init(sampler, buffer_type, 1);
    };
  }
  if constexpr (kHasCopyState<Interface>) interface.copy_state = Hooks::copy_state;
}

// Names a part of a loaded libllama's interface that is not as in llama.h, or returns "". Both
// arguments look up its functions by name: `require` does not return null, and `find` may.
template <class Lookup>
std::string interface_difference(Lookup require, Lookup find) {
  // backend_reset and backend_init's third parameter have no symbol, and arrived with this one.
  if ((find("llama_sampler_copy") != nullptr) != kHasCopyState<>) return "llama_sampler_i";

  // x86-64 and arm64 pass integers and floats in separate registers, so one call is valid for
  // either form of a constructor. Its window of 0 turns the stage off in just one of them.
  const auto is_off = [&](llama_sampler* sampler) {
    const bool off = sampler->iface->name(sampler)[0] == '?';
    reinterpret_cast<decltype(&llama_sampler_free)>(require("llama_sampler_free"))(sampler);
    return off;
  };
  using Constructor = llama_sampler* (*)(long, long, long, long, long, long, float, float, float);
  const auto penalties = reinterpret_cast<Constructor>(require("llama_sampler_init_penalties"));
  if (is_off(penalties(1, 0, 0, 0, 0, 0, 2, 0, 0)) != kPenaltiesTakeVocabSize) {
    return "llama_sampler_init_penalties";
  }
  const auto dry = reinterpret_cast<Constructor>(require("llama_sampler_init_dry"));
  if (is_off(dry(0, 1, 1, 0, 0, 0, 1, 2, 0)) != kDryTakesContextSize) {
    return "llama_sampler_init_dry";
  }
  return "";
}

}  // namespace tokendraw::llama
