#include "request/automaton_words.h"

#include <algorithm>
#include <numeric>

namespace tokendraw {

AutomatonWords::AutomatonWords(std::span<const std::vector<i32>> patterns)
    : words{0}, depths{0}, ends(patterns.size()) {
  std::vector<i32> sorted(patterns.size());
  std::iota(sorted.begin(), sorted.end(), 0);
  std::ranges::sort(sorted, {}, [&](i32 index) -> const auto& { return patterns[index]; });

  // For each node, the patterns that start with its text.
  std::vector<std::span<const i32>> below{sorted};
  std::vector<i32> first_children;
  for (i32 node = 0; node < n_nodes(); ++node) {
    first_children.push_back(n_nodes());
    const i32 depth = depths[node];
    auto rest = below[node];
    for (; !rest.empty() && std::ssize(patterns[rest[0]]) == depth; rest = rest.subspan(1)) {
      ends[rest[0]] = node;
    }
    while (!rest.empty()) {
      const i32 symbol = patterns[rest[0]][depth];
      const auto end =
          std::ranges::find_if(rest, [&](i32 i) { return patterns[i][depth] != symbol; });
      below.emplace_back(rest.begin(), end);
      words.push_back(symbol);
      depths.push_back(depth + 1);
      rest = {end, rest.end()};
    }
  }
  first_children.push_back(n_nodes());
  words.resize(2 * depths.size(), Automaton::kRoot);
  words.insert(words.end(), first_children.begin(), first_children.end());

  const Automaton automaton = view();
  for (i32 node = 1; node < n_nodes(); ++node) {
    for (i32 child = first_children[node]; child < first_children[node + 1]; ++child) {
      words[n_nodes() + child] = automaton.next(automaton.fallback(node), words[child]);
    }
  }
}

}  // namespace tokendraw
