// Turns DRY's breakers, as strings and ids, into openers and tails.
#include <algorithm>
#include <array>
#include <bitset>
#include <unordered_map>

#include "request/automaton_words.h"
#include "request/breaker_words.h"
#include "request/limited_tokenizer.h"
#include "request/resolve.h"
#include "request/vocabulary_impl.h"
#include "stages/limits.h"

namespace tokendraw {
namespace {

using StringSet = std::bitset<kMaxBreakerStrings>;

std::vector<std::vector<i32>> bytes_of(std::span<const std::string> strings) {
  std::vector<std::vector<i32>> patterns;
  for (const std::string& text : strings) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(text.data());
    patterns.emplace_back(bytes, bytes + text.size());
  }
  return patterns;
}

// UTF-8 has at most three of these after a character's first byte.
std::size_t continuation_bytes_at_start(std::string_view text) {
  std::size_t count = 0;
  while (count < std::min<std::size_t>(text.size(), 3) && (text[count] & 0xC0) == 0x80) ++count;
  return count;
}

// Reads each token's text once, for all the strings together. A token whose text holds a string is
// a breaker by itself. One whose text ends with the first bytes of a string that it does not hold
// is the opener of a breaker, and the tokens of the remaining bytes are the tail.
class StringResolver {
 public:
  StringResolver(std::span<const std::string> strings, const Vocabulary& vocabulary, Breakers& out)
      : strings_(strings),
        vocabulary_(&vocabulary),
        tokenizer_(&vocabulary),
        out_(&out),
        built_(bytes_of(strings)),
        nodes_(built_.n_nodes()) {
    const Automaton automaton = built_.view();
    for (std::size_t i = 0; i < strings.size(); ++i) {
      if (strings[i].empty()) continue;
      i32 node = Automaton::kRoot;
      for (const unsigned char byte : strings[i]) {
        nodes_[node].begins[i] = node != Automaton::kRoot;
        node = automaton.next(node, byte);
      }
      nodes_[node].completes[i] = true;
    }
    for (i32 node = 1; node < built_.n_nodes(); ++node) {
      const Node& shorter = nodes_[automaton.fallback(node)];
      nodes_[node].completes |= shorter.completes;
      nodes_[node].open = nodes_[node].begins | shorter.open;
    }
    for (i32 byte = 0; byte < std::ssize(from_root_); ++byte) {
      from_root_[byte] = automaton.next(Automaton::kRoot, byte);
    }
  }

  void add(Token token, std::string_view text) {
    i32 node = Automaton::kRoot;
    StringSet held;
    for (const unsigned char byte : text) {
      node = node == Automaton::kRoot ? from_root_[byte] : built_.view().next(node, byte);
      if (node != Automaton::kRoot) held |= nodes_[node].completes;
    }
    if (node == Automaton::kRoot && held.none()) return;
    const StringSet open = nodes_[node].open & ~held;
    const auto [known, is_new] = lists_[node * 2 + (held.any() ? 1 : 0)].try_emplace(open);
    if (is_new) known->second = out_->add_list(tails_of(node, open, held.any()));
    out_->list_of_opener.emplace_hint(out_->list_of_opener.end(), token, known->second);
  }

 private:
  struct Node {
    StringSet begins;     // the longer strings that start with this node's text
    StringSet open;       // the same, for any ending of its text
    StringSet completes;  // the strings that its text ends with
  };

  Breakers::TailList tails_of(i32 node, const StringSet& open, bool is_whole) {
    Breakers::TailList list;
    if (is_whole) append_tails("", list);
    for (; node != Automaton::kRoot; node = built_.view().fallback(node)) {
      const StringSet begun = nodes_[node].begins & open;
      for (std::size_t i = 0; i < strings_.size(); ++i) {
        if (begun[i]) append_tails(std::string_view(strings_[i]).substr(built_.depths[node]), list);
      }
    }
    return list;
  }

  void append_tails(std::string_view text, Breakers::TailList& list) {
    const auto [known, is_new] = tails_.try_emplace(text);
    if (is_new) add_spellings({}, text, continuation_bytes_at_start(text), known->second);
    list.insert(list.end(), known->second.begin(), known->second.end());
  }

  // Adds the tails that start with `begun` and go on to spell `rest`. A tokenizer cannot say how
  // the `n_unfinished` bytes that end a character are split, so every way counts, with the tokens
  // that run on past the breaker's end.
  void add_spellings(std::vector<Token> begun, std::string_view rest, std::size_t n_unfinished,
                     Breakers::TailList& list) {
    if (n_unfinished == 0) {
      for (const Token token : tokenizer_.tokenize("dry_sequence_breakers", rest))
        begun.push_back(token);
      list.push_back(out_->add_tail(std::move(begun)));
      return;
    }
    TextIndex& index = vocabulary_->impl().index;
    begun.emplace_back();
    for (const Token token : index.extensions_of(rest)) {
      begun.back() = token;
      list.push_back(out_->add_tail(begun));
    }
    for (const Token token : index.prefixes_of(rest)) {
      begun.back() = token;
      const std::size_t size = vocabulary_->text(token).size();
      add_spellings(begun, rest.substr(size), n_unfinished - std::min(size, n_unfinished), list);
    }
  }

  std::span<const std::string> strings_;
  const Vocabulary* vocabulary_;
  LimitedTokenizer tokenizer_;
  Breakers* out_;
  AutomatonWords built_;
  std::vector<Node> nodes_;
  std::array<i32, 256> from_root_{};
  std::unordered_map<std::string_view, Breakers::TailList> tails_;
  std::unordered_map<i32, std::unordered_map<StringSet, i32>> lists_;
};

Words words_of(const TableKey& given, const Vocabulary* vocabulary) {
  Breakers breakers;
  if (!given.strings.empty()) {
    StringResolver resolver(given.strings, *vocabulary, breakers);
    for (Token token = 0; const std::string& text : vocabulary->impl().texts)
      resolver.add(token++, text);
  }
  std::map<Token, Breakers::TailList> by_opener;
  for (const std::vector<Token>& ids : given.ids) {
    by_opener[ids.front()].push_back(breakers.add_tail({ids.begin() + 1, ids.end()}));
  }
  for (auto& [opener, list] : by_opener) {
    if (const auto shared = breakers.list_of_opener.find(opener);
        shared != breakers.list_of_opener.end()) {
      const Breakers::TailList& more = breakers.lists[shared->second];
      list.insert(list.end(), more.begin(), more.end());
    }
    breakers.list_of_opener[opener] = breakers.add_list(std::move(list));
  }
  return std::make_shared<const std::vector<i32>>(breakers.words());
}

}  // namespace

Words resolve_breakers(const Settings& settings, const Vocabulary* vocabulary) {
  if (vocabulary == nullptr) return words_of({.ids = settings.dry_breaker_ids}, nullptr);

  TableKey breakers{
      settings.dry_sequence_breakers.value_or(std::vector<std::string>{"\n", ":", "\"", "*"}),
      settings.dry_breaker_ids};
  TableCache& cache = vocabulary->impl().breakers;
  if (Words known = cache.find(breakers)) return known;
  // No lock is held here: the caller's tokenizer may take locks of its own.
  Words words = words_of(breakers, vocabulary);
  return cache.remember(std::move(breakers), std::move(words));
}

}  // namespace tokendraw
