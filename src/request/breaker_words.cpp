#include "request/breaker_words.h"

#include <algorithm>
#include <string>

#include "request/automaton_words.h"
#include "sequence/breakers.h"
#include "stages/limits.h"

namespace tokendraw {
namespace {

// The ranks [begin, end) of a state and of all the states that fall back to it.
struct Ranks {
  i32 begin = 0;
  i32 end = 1;
};

std::vector<Ranks> ranks_of(const AutomatonWords& built) {
  const Automaton automaton = built.view();
  std::vector<i32> sizes(built.n_nodes(), 1);
  for (i32 node = built.n_nodes() - 1; node > 0; --node)
    sizes[automaton.fallback(node)] += sizes[node];
  // A range's end moves on as its children take their parts of it.
  std::vector<Ranks> ranks(built.n_nodes());
  for (i32 node = 1; node < built.n_nodes(); ++node) {
    i32& free = ranks[automaton.fallback(node)].end;
    ranks[node] = {free, free + 1};
    free += sizes[node];
  }
  return ranks;
}

// The states in `ranks` hold the tail of a breaker of this length.
struct Match {
  Ranks ranks;
  i32 length;
};

// The ranges nest, and an inner one belongs to a longer breaker.
void append_lengths(std::vector<Match> matches, std::vector<i32>& words) {
  std::ranges::sort(matches, {}, [](const Match& match) { return match.ranks.begin; });
  std::vector<i32> ranks{0};
  std::vector<i32> lengths{0};
  std::vector<Match> open{{{0, INT32_MAX}, 0}};
  const auto change_at = [&](i32 rank) {
    ranks.push_back(rank);
    lengths.push_back(open.back().length);
  };
  const auto close_before = [&](i32 rank) {
    while (open.back().ranks.end <= rank) {
      const i32 end = open.back().ranks.end;
      open.pop_back();
      change_at(end);
    }
  };
  for (const Match& match : matches) {
    close_before(match.ranks.begin);
    open.push_back(match);
    change_at(match.ranks.begin);
  }
  close_before(INT32_MAX - 1);
  words.push_back(static_cast<i32>(ranks.size()));
  words.insert(words.end(), ranks.begin(), ranks.end());
  words.insert(words.end(), lengths.begin(), lengths.end());
}

}  // namespace

i32 Breakers::add_tail(std::vector<Token> tail) {
  // The history is read backwards.
  std::ranges::reverse(tail);
  tails.push_back(std::move(tail));
  return static_cast<i32>(tails.size()) - 1;
}

i32 Breakers::add_list(TailList list) {
  n_listed_ += list.size();
  if (n_listed_ > kMaxBreakerPairs) {
    throw Error("dry_sequence_breakers: the vocabulary can spell them in more than " +
                std::to_string(kMaxBreakerPairs) + " different ways");
  }
  lists.push_back(std::move(list));
  return static_cast<i32>(lists.size()) - 1;
}

std::vector<i32> Breakers::words() const {
  const AutomatonWords automaton(tails);
  const std::vector<Ranks> ranks = ranks_of(automaton);
  const auto n_openers = static_cast<i32>(list_of_opener.size());
  const i32 bitmap_size = n_openers > 0 ? list_of_opener.rbegin()->first / 32 + 1 : 0;
  const i32 openers_at = BreakerTable::kHeaderWords + bitmap_size;

  std::vector<i32> words{n_openers > 0 ? automaton.depths.back() + 1 : 0, bitmap_size, n_openers,
                         automaton.n_nodes()};
  words.resize(openers_at + 2 * n_openers);
  words.insert(words.end(), automaton.words.begin(), automaton.words.end());
  for (const Ranks& range : ranks) words.push_back(range.begin);

  std::vector<i32> offsets;
  for (const TailList& list : lists) {
    offsets.push_back(static_cast<i32>(words.size()));
    std::vector<Match> matches;
    for (const i32 tail : list) {
      matches.push_back({ranks[automaton.ends[tail]], static_cast<i32>(tails[tail].size()) + 1});
    }
    append_lengths(std::move(matches), words);
  }
  for (i32 i = 0; const auto& [opener, list] : list_of_opener) {
    words[BreakerTable::kHeaderWords + opener / 32] |= static_cast<i32>(1U << (opener % 32));
    words[openers_at + i] = opener;
    words[openers_at + n_openers + i++] = offsets[list];
  }
  words.shrink_to_fit();
  return words;
}

Breakers Breakers::of(std::span<const i32> words) {
  const i32 n_openers = words[BreakerTable::kOpeners];
  const i32 n_nodes = words[BreakerTable::kStates];
  const i32* openers = &words[BreakerTable::kHeaderWords + words[BreakerTable::kBitmapSize]];
  const i32* nodes = openers + i64{2} * n_openers;
  const Automaton automaton(nodes, n_nodes);
  std::vector<i32> parents(n_nodes);
  std::vector<i32> depths(n_nodes);
  std::vector<i32> node_of_rank(n_nodes);
  for (i32 node = 0; node < n_nodes; ++node) {
    node_of_rank[nodes[Automaton::n_words(n_nodes) + node]] = node;
    for (i32 child = automaton.first_child(node); child < automaton.first_child(node + 1);
         ++child) {
      parents[child] = node;
      depths[child] = depths[node] + 1;
    }
  }

  Breakers breakers;
  std::map<i32, i32> tail_of_node;
  const auto tail_of = [&](i32 node) {
    const auto [known, is_new] = tail_of_node.try_emplace(node);
    if (!is_new) return known->second;
    std::vector<Token> tail;
    for (; node != Automaton::kRoot; node = parents[node]) tail.push_back(automaton.symbol(node));
    return known->second = breakers.add_tail(std::move(tail));
  };
  // A state is a tail where the longest breaker that it holds takes up all of its text.
  const auto tails_in = [&](const i32* lengths) {
    TailList list;
    const i32 count = lengths[0];
    for (i32 i = 1; i <= count && lengths[i] < n_nodes; ++i) {
      const i32 node = node_of_rank[lengths[i]];
      const bool is_replaced = i < count && lengths[i + 1] == lengths[i];
      if (!is_replaced && lengths[count + i] == depths[node] + 1) list.push_back(tail_of(node));
    }
    return list;
  };
  std::map<i32, i32> list_at;
  for (i32 i = 0; i < n_openers; ++i) {
    const auto [known, is_new] = list_at.try_emplace(openers[n_openers + i]);
    if (is_new) known->second = breakers.add_list(tails_in(&words[known->first]));
    breakers.list_of_opener[openers[i]] = known->second;
  }
  return breakers;
}

}  // namespace tokendraw
