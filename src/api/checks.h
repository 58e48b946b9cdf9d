// Argument checks that the entry points share. Each throws Error under the argument's name.
#pragma once

#include <algorithm>
#include <span>
#include <string>

#include "numeric/portable.h"
#include "tokendraw/speculate.h"

namespace tokendraw {

template <class T>
T within(const char* name, T value, std::type_identity_t<T> least, std::type_identity_t<T> most) {
  if (value >= least && value <= most) return value;
  throw Error(std::string(name) + ": " + std::to_string(value) + " is outside " +
              std::to_string(least) + " to " + std::to_string(most));
}

inline void require_size(const char* name, std::size_t size, std::size_t needed, const char* unit) {
  if (size >= needed) return;
  throw Error(std::string(name) + ": it has " + std::to_string(size) + " " + unit + " and needs " +
              std::to_string(needed));
}

inline void require_aligned(const char* name, const void* data, std::size_t alignment) {
  if (reinterpret_cast<std::uintptr_t>(data) % alignment == 0) return;
  throw Error(std::string(name) + ": the data is not aligned to " + std::to_string(alignment) +
              " bytes");
}

inline i32 checked_threads(i32 count, i32 least = 1) {
  return within("threads", count, least, 1024);
}

inline void check_stride(const char* name, i64 stride, i32 row_size) {
  if (stride != 0) within(name, stride, row_size, i64{1} << 36);
}

inline void check_tokens(const char* name, std::span<const Token> tokens, i32 n_vocab) {
  // The sign is set for a token outside. Any processor's vectors can gather that.
  const auto outside = [last = static_cast<u32>(n_vocab - 1)](u32 id) { return id | (last - id); };
  u32 any = 0;
  for (const Token token : tokens) any |= outside(token);
  if (any >> 31 == 0) return;
  const Token first = *std::ranges::find_if(tokens, [&](u32 id) { return outside(id) >> 31; });
  throw Error(std::string(name) + ": token " + std::to_string(first) +
              " is outside the vocabulary of " + std::to_string(n_vocab));
}

inline void check_logits(const void* data, bool is_needed, DType type) {
  if (type > DType::bf16) throw Error("logits: unknown element type");
  if (data == nullptr && is_needed) throw Error("logits: the data is null");
  require_aligned("logits", data, size_of(type));
}

// Readies a head, which may be null, for a call. Returns the elements in a row of the call's input.
i32 check_head(const Head* head, Backend backend, i32 n_vocab);

// An array with a number or a byte for each token, read as bits, would allow the wrong tokens.
inline void check_mask_width(std::size_t n_words, std::size_t n_vocab, std::size_t n_logits) {
  const std::size_t least_suspect = lesser(n_vocab, greater<std::size_t>(n_vocab / 5, 3));
  if (n_words <= ceil_div<std::size_t>(n_logits, 32) || n_words < least_suspect) return;
  throw Error("mask: it has " + std::to_string(n_words) + " words for " + std::to_string(n_vocab) +
              " tokens, which need " + std::to_string(ceil_div<std::size_t>(n_vocab, 32)) +
              ". Give a bit for each token, not a number");
}

// Returns the words that are read of each mask.
inline i32 check_masks(i32 n_words, i64 stride, i32 n_vocab) {
  const i32 needed = ceil_div(n_vocab, 32);
  if (n_words == 0) n_words = stride == n_vocab ? n_vocab : needed;
  check_mask_width(within("mask_words", n_words, 1, INT32_MAX), n_vocab, n_vocab);
  check_stride("mask_stride", stride, n_words);
  return lesser(n_words, needed);
}

inline void check_verification(Verification mode, bool is_tree) {
  if (mode > Verification::block) throw Error("verification: unknown mode");
  if (mode == Verification::block && is_tree) {
    throw Error("parents: block verification takes chains; verify a tree with shared noise");
  }
}

// For DrawOptions and BatchStep.
template <class Options>
void check_options(const Options& options, bool wants_top) {
  if (options.logprobs > LogProbs::requested) throw Error("logprobs: unknown kind");
  if (wants_top && options.logprobs == LogProbs::none)
    throw Error("top: set logprobs to raw or final");
  within("first_stage", options.first_stage, 0, options.last_stage);
}

}  // namespace tokendraw
