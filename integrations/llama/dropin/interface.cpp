#include "dropin/interface.h"

#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <string>
#include <utility>

#include "tokendraw/types.h"

namespace tokendraw::dropin {
namespace {

[[noreturn]] void refuse_unknown(const char* part) {
  throw Error(std::string("its ") + part + " is not one that tokendraw knows");
}

template <class Function>
Function* require(void* libllama, const char* name) {
  void* function = dlsym(libllama, name);
  if (function == nullptr) throw Error(std::string("it has no ") + name);
  return reinterpret_cast<Function*>(function);
}

int called_entry = -1;

// A llama_sampler_i, with room to spare, whose entries only record which of them was called.
template <int... kIndex>
auto recording_entries(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{+[]() -> void* {
    called_entry = kIndex;
    return nullptr;
  }...};
}

// Checks that each of libllama's calls on a sampler lands on the entry where we put its code.
void check_entries(void* libllama, bool has_copy) {
  auto entries = recording_entries(std::make_integer_sequence<int, 32>());
  const auto init = require<void*(void*, void*)>(libllama, "llama_sampler_init");
  void* sampler = init(&entries, nullptr);
  void* other = init(&entries, nullptr);
  const auto check = [&](const char* name, int entry, void* first, void* second) {
    called_entry = -1;
    require<void(void*, void*)>(libllama, name)(first, second);
    if (called_entry != entry) refuse_unknown("llama_sampler_i");
  };
  llama_token_data_array no_candidates{};
  check("llama_sampler_name", 0, sampler, nullptr);
  check("llama_sampler_accept", 1, sampler, nullptr);
  check("llama_sampler_apply", 2, sampler, &no_candidates);
  check("llama_sampler_reset", 3, sampler, nullptr);
  check("llama_sampler_clone", 4, sampler, nullptr);
  if (has_copy) check("llama_sampler_copy", 11, sampler, other);
  for (void* made : {sampler, other}) check("llama_sampler_free", 5, made, nullptr);
}

// A window of 0 turns a stage off, and llama.cpp then starts the sampler's name with "?".
bool is_on(void* libllama, llama_sampler* sampler) {
  const char* name = require<const char*(llama_sampler*)>(libllama, "llama_sampler_name")(sampler);
  const bool on = name[0] != '?';
  require<void(llama_sampler*)>(libllama, "llama_sampler_free")(sampler);
  return on;
}

// `make(first, second)` calls a constructor with those values in the two places where a known build
// has its window. Returns whether the window is in the second place.
template <class Make>
bool window_is_second(void* libllama, const char* name, Make make) {
  const bool is_first = is_on(libllama, make(1, 0));
  const bool is_second = is_on(libllama, make(0, 1));
  if (is_first == is_second) refuse_unknown(name);
  return is_second;
}

}  // namespace

std::int32_t Interface::penalty_window(Word first, Word second) const {
  return static_cast<std::int32_t>(penalties_take_vocab_size ? second : first);
}

DryArguments Interface::dry_arguments(const std::array<Word, 5>& words) const {
  const Word* rest = words.data() + (dry_takes_context_size ? 1 : 0);
  auto window = static_cast<std::int32_t>(rest[1]);
  if (dry_takes_context_size) {
    const auto context_size = static_cast<std::int32_t>(words[0]);
    window = window == -1 ? context_size : std::min(window, context_size);
  }
  const auto* breakers = std::bit_cast<const char* const*>(rest[2]);
  return {.allowed_length = static_cast<std::int32_t>(rest[0]),
          .window = std::max(window, 0),
          .breakers = {breakers, static_cast<std::size_t>(breakers != nullptr ? rest[3] : 0)}};
}

Interface probe_interface(void* libllama) {
  for (const char* name : {"llama_set_sampler", "llama_log_get"}) require<void()>(libllama, name);
  Interface found{.has_copy = dlsym(libllama, "llama_sampler_copy") != nullptr};
  check_entries(libllama, found.has_copy);

  // Both are called with every integer register filled, so that an unknown form reads zeros.
  using Constructor = llama_sampler*(Word, Word, Word, Word, Word, Word, float, float, float);
  const char* name = "llama_sampler_init_penalties";
  found.penalties_take_vocab_size = window_is_second(libllama, name, [&](Word a, Word b) {
    return require<Constructor>(libllama, name)(a, b, 0, 0, 0, 0, 2, 0, 0);
  });
  name = "llama_sampler_init_dry";
  // With no breakers the vocabulary is not read. Where the window is in the first place, the second
  // is the array of breakers, whose length stays 0.
  found.dry_takes_context_size = window_is_second(libllama, name, [&](Word a, Word b) {
    return require<Constructor>(libllama, name)(0, 1, a, b, 0, 0, 1, 2, 0);
  });
  return found;
}

}  // namespace tokendraw::dropin
