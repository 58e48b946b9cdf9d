// Compiles banned phrases against a vocabulary, in one pass over the tokens' texts.
#include <algorithm>
#include <bit>
#include <numeric>
#include <random>

#include "request/automaton_words.h"
#include "request/document.h"
#include "request/text_words.h"
#include "request/vocabulary_impl.h"

namespace tokendraw {
namespace {

using Characters = std::span<const i32>;

std::vector<i32> folded_phrase(const std::string& phrase, TokenTexts texts) {
  std::vector<i32> characters;
  characters.reserve(phrase.size());
  Utf8Decoder decoder;
  for (const unsigned char byte : phrase) {
    decoder.read(byte, [&](i32 character) {
      texts.fold(character, [&](i32 folded) { characters.push_back(folded); });
    });
  }
  if (decoder.n_missing > 0 || std::ranges::count(characters, Utf8Decoder::kInvalid) > 0)
    throw Error("banned_strings: " + shown(phrase) + " is not UTF-8");
  return characters;
}

// An automaton with a full table of moves for ASCII from the nodes nearest the root, where a search
// spends most of its time.
class QuickAutomaton {
 public:
  explicit QuickAutomaton(const AutomatonWords& built)
      : automaton_(built.view()),
        n_near_(lesser(built.n_nodes(), kMostNear)),
        moves_(static_cast<std::size_t>(n_near_) * kAscii) {
    for (i32 node = 0; node < n_near_; ++node) {
      i32* row = moves_.data() + i64{node} * kAscii;
      if (node != Automaton::kRoot)
        std::copy_n(moves_.data() + i64{automaton_.fallback(node)} * kAscii, kAscii, row);
      for (i32 child = automaton_.first_child(node); child < automaton_.first_child(node + 1);
           ++child) {
        if (automaton_.symbol(child) < kAscii) row[automaton_.symbol(child)] = child;
      }
    }
  }

  [[nodiscard]] i32 next(i32 node, i32 character) const {
    if (character < 0 || character >= kAscii) return automaton_.next(node, character);
    for (; node >= n_near_; node = automaton_.fallback(node)) {
      if (const i32 child = automaton_.child(node, character); child >= 0) return child;
    }
    return moves_[node * kAscii + character];
  }

 private:
  static constexpr i32 kAscii = 128;
  static constexpr i32 kMostNear = 4096;

  Automaton automaton_;
  i32 n_near_;
  std::vector<i32> moves_;
};

// Numbers the distinct endings of the phrases. Its hash is a polynomial, so that of each prefix of
// a token, and of each ending of a phrase, takes one step from the last.
class Endings {
 public:
  explicit Endings(std::size_t most)
      : shift_(64 - std::bit_width(2 * most + 64)),
        slots_(std::size_t{1} << (64 - shift_), -1),
        filter_(slots_.size() / 8) {}

  // With a fixed base, phrases could be made to collide. No result depends on it.
  const u64 base = u64{std::random_device()()} * 0x9E3779B97F4A7C15 | 1;

  [[nodiscard]] std::size_t size() const { return texts_.size(); }

  i32 add(u64 hash, Characters text) {
    const u64 bit = filter_bit(hash);
    filter_[bit / 64] |= u64{1} << (bit % 64);
    i32& slot = slot_of(hash, text);
    if (slot < 0) {
      slot = static_cast<i32>(texts_.size());
      texts_.push_back({hash, text});
    }
    return slot;
  }

  // -1 where it is no ending.
  i32 find(u64 hash, Characters text) {
    const u64 bit = filter_bit(hash);
    return ((filter_[bit / 64] >> (bit % 64)) & 1) != 0 ? slot_of(hash, text) : -1;
  }

 private:
  struct Text {
    u64 hash;
    Characters characters;
  };

  // The filter has eight bits for each slot, and stays in the cache.
  [[nodiscard]] u64 filter_bit(u64 hash) const { return hash * base >> (shift_ - 3); }

  i32& slot_of(u64 hash, Characters text) {
    for (u64 i = filter_bit(hash) / 8;; i = (i + 1) & (slots_.size() - 1)) {
      if (slots_[i] < 0) return slots_[i];
      const Text& known = texts_[slots_[i]];
      if (known.hash == hash && std::ranges::equal(known.characters, text)) return slots_[i];
    }
  }

  int shift_;
  std::vector<i32> slots_;
  std::vector<u64> filter_;
  std::vector<Text> texts_;
};

struct Pair {
  i32 key;
  i32 value;
};

// For each key, how many pairs have a lower one, and last how many there are.
std::vector<i32> offsets_of(std::span<const Pair> pairs, std::size_t n_keys) {
  std::vector<i32> offsets(n_keys + 1);
  for (const Pair pair : pairs) ++offsets[pair.key + 1];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  return offsets;
}

class PhraseCompiler {
 public:
  PhraseCompiler(std::vector<std::vector<i32>> phrases, TokenTexts texts)
      : phrases_(std::move(phrases)),
        texts_(texts),
        built_(phrases_),
        automaton_(built_),
        ends_phrase_(built_.n_nodes()),
        endings_(std::transform_reduce(phrases_.begin(), phrases_.end(), std::size_t{0},
                                       std::plus(), std::ranges::size)) {
    for (const i32 node : built_.ends) ends_phrase_[node] = 1;
    for (i32 node = 1; node < built_.n_nodes(); ++node)
      ends_phrase_[node] |= ends_phrase_[built_.view().fallback(node)];
  }

  std::vector<i32> words();

 private:
  // A phrase that holds another adds no ban. Leaving those out bounds how often a step can ban one
  // token.
  void add_endings(Characters phrase) {
    path_.assign(1, Automaton::kRoot);
    for (const i32 character : phrase) {
      if (ends_phrase_[path_.back()] != 0) return;
      path_.push_back(automaton_.next(path_.back(), character));
    }
    if (ends_phrase_[built_.view().fallback(path_.back())] != 0) return;
    // Folding makes at most three characters of two bytes.
    const std::size_t longest = lesser<std::size_t>(phrase.size() - 1, texts_.longest() * 3 / 2);
    u64 hash = 0;
    u64 power = 1;
    for (std::size_t size = 1; size <= longest; ++size, power *= endings_.base) {
      const Characters rest = phrase.last(size);
      hash += static_cast<u64>(rest[0] + 2) * power;
      node_endings_.push_back({path_[phrase.size() - size], endings_.add(hash, rest)});
    }
  }

  void add_token(Token token) {
    path_.clear();
    Utf8Decoder decoder;
    texts_.each_folded(token, decoder, [&](i32 character) { path_.push_back(character); });
    i32 node = Automaton::kRoot;
    for (const i32 character : path_) {
      node = automaton_.next(node, character);
      if (ends_phrase_[node] != 0) return holders_.push_back(token);
    }
    u64 hash = 0;
    for (std::size_t i = 0; i < path_.size(); ++i) {
      hash = hash * endings_.base + static_cast<u64>(path_[i] + 2);
      const i32 ending = endings_.find(hash, Characters(path_).first(i + 1));
      if (ending >= 0) ending_tokens_.push_back({ending, token});
    }
  }

  std::vector<std::vector<i32>> phrases_;  // sorted and distinct
  TokenTexts texts_;
  AutomatonWords built_;
  QuickAutomaton automaton_;
  std::vector<i32> ends_phrase_;
  Endings endings_;
  std::vector<Pair> node_endings_;   // a phrase's beginning, and its rest
  std::vector<Pair> ending_tokens_;  // such a rest, and a token that starts with it
  std::vector<Token> holders_;
  std::vector<i32> path_;
};

std::vector<i32> PhraseCompiler::words() {
  for (const std::vector<i32>& phrase : phrases_) add_endings(phrase);
  for (Token token = 0; token < texts_.n_tokens(); ++token) add_token(token);
  const std::vector<i32> tokens_before = offsets_of(ending_tokens_, endings_.size());
  const auto n_tokens = [&](i32 ending) {
    return tokens_before[ending + 1] - tokens_before[ending];
  };
  std::erase_if(node_endings_, [&](Pair pair) { return n_tokens(pair.value) == 0; });

  std::vector<i32> words(PhraseTable::kHeaderWords);
  words[PhraseTable::kNodes] = built_.n_nodes();
  words[PhraseTable::kLongest] = built_.depths.back();
  words[PhraseTable::kHolders] = static_cast<i32>(holders_.size());
  const auto append = [&](const std::vector<i32>& part) {
    words.insert(words.end(), part.begin(), part.end());
  };
  append(built_.words);
  append(ends_phrase_);
  std::vector<i32> entries = offsets_of(node_endings_, built_.n_nodes());
  const auto first_entry = static_cast<i32>(words.size() + entries.size() + holders_.size());
  for (i32& offset : entries) offset += first_entry;
  append(entries);
  append(holders_);

  std::vector<i32> lists(endings_.size());
  auto end = static_cast<i32>(words.size() + node_endings_.size());
  for (i32 ending = 0; ending < std::ssize(lists); ++ending) {
    lists[ending] = end;
    if (n_tokens(ending) > 0) end += 1 + n_tokens(ending);
  }
  words.resize(end);
  for (const auto [node, ending] : node_endings_) words[entries[node]++] = lists[ending];
  for (const auto [ending, token] : ending_tokens_) {
    i32* list = &words[lists[ending]];
    list[0] += 1;
    list[list[0]] = token;
  }
  return words;
}

}  // namespace

Words phrase_words(std::vector<std::string> phrases, const Vocabulary& vocabulary) {
  TableKey key{std::move(phrases)};
  TableCache& cache = vocabulary.impl().phrases;
  if (Words known = cache.find(key)) return known;

  const TokenTexts texts(token_text_words(vocabulary)->data());
  std::vector<std::vector<i32>> folded;
  folded.reserve(key.strings.size());
  for (const std::string& phrase : key.strings) folded.push_back(folded_phrase(phrase, texts));
  std::ranges::sort(folded);
  folded.erase(std::unique(folded.begin(), folded.end()), folded.end());
  return cache.remember(std::move(key), std::make_shared<const std::vector<i32>>(
                                            PhraseCompiler(std::move(folded), texts).words()));
}

}  // namespace tokendraw
