// An Aho-Corasick automaton, as flat words that a device can use as they are.
//
// A state is a node of the patterns' trie: the longest ending of the text so far that starts some
// pattern. Reading n symbols follows at most 2n links, however many and long the patterns are.
#pragma once

#include "numeric/search.h"

namespace tokendraw {

class Automaton {
 public:
  static constexpr i32 kRoot = 0;

  // Nodes are numbered breadth first, so a node's children are neighbours, sorted by symbol. The
  // words are each node's symbol, then each one's fallback, then each one's first child, and last
  // the number of nodes.
  TD_FN Automaton(const i32* words, i32 n_nodes) : words_(words), n_nodes_(n_nodes) {}

  TD_FN static i32 n_words(i32 n_nodes) { return 3 * n_nodes + 1; }

  // The node of the longest proper ending of this node's text. Its number is lower.
  [[nodiscard]] TD_FN i32 fallback(i32 node) const { return words_[n_nodes_ + node]; }

  [[nodiscard]] TD_FN i32 symbol(i32 node) const { return words_[node]; }
  // Its children end where those of the next node begin.
  [[nodiscard]] TD_FN i32 first_child(i32 node) const { return words_[2 * n_nodes_ + node]; }

  // -1 where it has none with that symbol.
  [[nodiscard]] TD_FN i32 child(i32 node, i32 wanted) const {
    const i32 first = first_child(node);
    const i32 found = index_of(words_ + first, first_child(node + 1) - first, wanted);
    return found >= 0 ? first + found : -1;
  }

  [[nodiscard]] TD_FN i32 next(i32 node, i32 wanted) const {
    for (;; node = fallback(node)) {
      if (const i32 found = child(node, wanted); found >= 0) return found;
      if (node == kRoot) return kRoot;
    }
  }

 private:
  const i32* words_;
  i32 n_nodes_;
};

}  // namespace tokendraw
