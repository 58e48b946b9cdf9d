// Which of the known forms of llama.cpp's sampler interface a loaded libllama has.
#pragma once

#include <llama.h>

#include <array>
#include <cstdint>
#include <span>

namespace tokendraw::dropin {

// Builds differ in the integer parameters of two constructors. x86-64 and arm64 pass integers and
// floats in separate registers, so one signature with enough of each fits every build. A Word is
// one integer register; those that the caller did not fill hold anything.
using Word = std::intptr_t;
using PenaltiesConstructor = llama_sampler*(Word, Word, float repeat, float frequency,
                                            float presence);
using DryConstructor = llama_sampler*(const llama_vocab*, Word, Word, Word, Word, Word,
                                      float multiplier, float base);

struct DryArguments {
  std::int32_t allowed_length;
  std::int32_t window;  // not negative
  std::span<const char* const> breakers;
};

struct Interface {
  // llama_sampler_copy came with two more entries, and with backend_init's third parameter.
  bool has_copy = false;
  // Each of these two also says whether a window of -1 still means the context size.
  bool penalties_take_vocab_size = false;
  bool dry_takes_context_size = false;

  [[nodiscard]] std::int32_t penalty_window(Word first, Word second) const;
  [[nodiscard]] DryArguments dry_arguments(const std::array<Word, 5>& words) const;
};

// Finds out by calling the library's functions. Throws Error for a form that it does not know.
Interface probe_interface(void* libllama);

}  // namespace tokendraw::dropin
