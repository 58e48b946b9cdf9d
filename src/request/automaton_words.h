#pragma once

#include <span>
#include <vector>

#include "sequence/automaton.h"

namespace tokendraw {

// Builds and owns the words of an Automaton. Patterns may be empty or repeated.
struct AutomatonWords {
  explicit AutomatonWords(std::span<const std::vector<i32>> patterns);

  [[nodiscard]] i32 n_nodes() const { return static_cast<i32>(depths.size()); }
  [[nodiscard]] Automaton view() const { return {words.data(), n_nodes()}; }

  std::vector<i32> words;
  std::vector<i32> depths;  // a node each: the length of its text
  std::vector<i32> ends;    // a pattern each: its node
};

}  // namespace tokendraw
