// Turns DRY's breakers into token sequences, and those into the words of a BreakerTable.
#include <algorithm>
#include <map>
#include <set>

#include "request/resolve.h"
#include "request/vocabulary_impl.h"
#include "sequence/breakers.h"

namespace tokendraw {
namespace {

// Many tokens begin the same breaker, so each tail is kept once.
using HeadsByTail = std::map<std::vector<Token>, std::set<Token>>;

// A token whose text holds the breaker is one by itself. A token whose text ends with the
// breaker's first bytes is one together with the tokens of the remaining bytes.
void add_string(std::string_view breaker, const Vocabulary& vocabulary, HeadsByTail& sequences) {
  if (breaker.empty()) return;
  std::map<std::size_t, std::vector<Token>> heads_by_overlap;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const std::string_view text = vocabulary.text(token);
    if (text.find(breaker) != std::string_view::npos) {
      sequences[{}].insert(token);
      continue;
    }
    for (std::size_t overlap = std::min(text.size(), breaker.size() - 1); overlap > 0; --overlap) {
      if (text.ends_with(breaker.substr(0, overlap))) heads_by_overlap[overlap].push_back(token);
    }
  }
  for (const auto& [overlap, heads] : heads_by_overlap) {
    sequences[vocabulary.tokenize(breaker.substr(overlap))].insert(heads.begin(), heads.end());
  }
}

BreakerWords words_of(const HeadsByTail& sequences) {
  struct Triple {
    i32 head, tail_offset, tail_length;
  };
  std::vector<Triple> triples;
  std::vector<Token> tails;
  i32 longest = 0;
  for (const auto& [tail, heads] : sequences) {
    const auto length = static_cast<i32>(tail.size());
    for (const Token head : heads)
      triples.push_back({head, static_cast<i32>(tails.size()), length});
    tails.insert(tails.end(), tail.begin(), tail.end());
    longest = std::max(longest, length + 1);
  }
  std::ranges::sort(triples, {}, &Triple::head);

  const auto count = static_cast<i32>(triples.size());
  const i32 bitmap_size = triples.empty() ? 0 : triples.back().head / 32 + 1;
  const i32 tails_start = BreakerTable::kHeaderWords + bitmap_size + 3 * count;
  std::vector<i32> words{count, longest, bitmap_size};
  words.resize(BreakerTable::kHeaderWords + bitmap_size);
  for (const auto [head, tail_offset, tail_length] : triples) {
    words[BreakerTable::kHeaderWords + head / 32] |= static_cast<i32>(1U << (head % 32));
    words.insert(words.end(), {head, tails_start + tail_offset, tail_length});
  }
  words.insert(words.end(), tails.begin(), tails.end());
  return std::make_shared<const std::vector<i32>>(std::move(words));
}

HeadsByTail sequences_of(const std::vector<std::vector<Token>>& breakers) {
  HeadsByTail sequences;
  for (const auto& tokens : breakers) {
    sequences[{tokens.begin() + 1, tokens.end()}].insert(tokens.front());
  }
  return sequences;
}

}  // namespace

BreakerWords resolve_breakers(const Settings& settings, const Vocabulary* vocabulary) {
  if (vocabulary == nullptr) return words_of(sequences_of(settings.dry_breaker_ids));

  BreakerList breakers{
      settings.dry_sequence_breakers.value_or(std::vector<std::string>{"\n", ":", "\"", "*"}),
      settings.dry_breaker_ids};
  BreakerCache& cache = vocabulary->impl().breakers;
  if (BreakerWords known = cache.find(breakers)) return known;

  // No lock is held here: the caller's tokenizer may take locks of its own.
  HeadsByTail sequences = sequences_of(breakers.ids);
  for (const std::string& breaker : breakers.strings) add_string(breaker, *vocabulary, sequences);
  return cache.remember(std::move(breakers), words_of(sequences));
}

}  // namespace tokendraw
