// The hash of a text that the draw's noise is keyed on. Seeded text depends on every detail here.
//
// It is a sum, modulo 2^64, of one scrambled term for each token and its position. So the order of
// the tokens matters, a token is added or taken back in constant time, and the terms of a prompt
// can be added in any order.
#pragma once

#include <span>

#include "numeric/team.h"
#include "tokendraw/types.h"

namespace tokendraw {

// A bijection of the pair, by the output function of SplitMix64 (Steele et al., "Fast splittable
// pseudorandom number generators"). No pair gives 0, so every token changes the sum.
TD_FN u64 hash_term(i32 position, Token token) {
  u64 x = (static_cast<u64>(position + 1) << 32 | static_cast<u32>(token)) * 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

// The sum of the terms of `count` tokens, the first of which stands at `position`.
template <class Team>
TD_FN u64 hash_of(Team& team, const Token* tokens, i32 count, i32 position) {
  return sum_over(team, count, [=](i32 i) { return hash_term(position + i, tokens[i]); });
}

// FNV-1a, for bytes that are stored or typed.
inline u64 fnv1a(std::span<const std::byte> bytes) {
  u64 sum = 0xCBF29CE484222325;
  for (const std::byte byte : bytes) sum = (sum ^ static_cast<u64>(byte)) * 0x100000001B3;
  return sum;
}

}  // namespace tokendraw
