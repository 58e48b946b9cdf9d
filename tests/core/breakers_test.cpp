// DRY's string breakers, against their definition.
#include <gtest/gtest.h>

#include <set>

#include "request/compiled.h"
#include "support/random.h"
#include "tokendraw/sequence.h"

namespace tokendraw::test {
namespace {

using Tokens = std::vector<Token>;

std::string word(Random& random, int longest, int n_letters = 3) {
  std::string text(random.between(1, longest), ' ');
  for (char& letter : text) letter = static_cast<char>(0xFF - random.below(n_letters));
  return text;
}

// Token i below n_letters is one letter, and the tokenizer gives only those.
Vocabulary vocabulary_of(Random& random, int size, int n_letters) {
  std::vector<std::string> texts;
  texts.reserve(size);
  for (int i = 0; i < size; ++i) {
    texts.push_back(i < n_letters ? std::string(1, static_cast<char>(0xFF - i))
                                  : word(random, 5, n_letters));
  }
  return {texts, [](std::string_view text) {
            Tokens tokens;
            for (const unsigned char letter : text) tokens.push_back(0xFF - letter);
            return tokens;
          }};
}

std::set<Tokens> spellings(const Vocabulary& vocabulary, const std::vector<std::string>& strings) {
  std::set<Tokens> all;
  for (const std::string& breaker : strings) {
    for (Token opener = 0; opener < vocabulary.size(); ++opener) {
      const std::string_view text = vocabulary.text(opener);
      const bool holds = text.find(breaker) != std::string_view::npos;
      if (holds) all.insert({opener});
      for (std::size_t overlap = 1; !holds && overlap < breaker.size(); ++overlap) {
        if (!text.ends_with(breaker.substr(0, overlap))) continue;
        Tokens tokens = vocabulary.tokenize(breaker.substr(overlap));
        tokens.insert(tokens.begin(), opener);
        all.insert(tokens);
      }
    }
  }
  return all;
}

TEST(Breakers, TheTableGivesTheLongestSpellingAtEachPosition) {
  int n_long = 0;
  for (int seed = 0; seed < 300; ++seed) {
    Random random(seed);
    const Vocabulary vocabulary = vocabulary_of(random, 40, 3);
    std::vector<std::string> strings(random.between(1, 8));
    for (std::string& breaker : strings) breaker = word(random, 6);
    const std::vector<Tokens> ids{random.tokens(3, 4), random.tokens(1, 40)};
    const Request request(
        {.dry_multiplier = 1, .dry_sequence_breakers = strings, .dry_breaker_ids = ids}, 40,
        &vocabulary);
    std::set<Tokens> all = spellings(vocabulary, strings);
    all.insert(ids.begin(), ids.end());

    Tokens text(200);
    for (Token& token : text) token = random.below(random.chance(0.7) ? 3 : 40);
    std::vector<int> expected(text.size());
    for (int at = 0; at < 200; ++at) {
      for (int size = 1; size <= std::min(6, 200 - at); ++size) {
        if (all.contains({text.begin() + at, text.begin() + at + size})) expected[at] = size;
      }
      n_long += expected[at] > 2 ? 1 : 0;
    }
    // A restored request has its table from the saved tokens, and not from the vocabulary.
    const Request restored = Sequence::restore(Sequence(request).save()).request();
    for (const Request& either : {request, restored}) {
      std::vector<int> found(text.size());
      each_breaker(either.impl().program.breakers, text.data(), 0, 200, 200, [&](int at, int size) {
        found[at] = size;
        return false;
      });
      ASSERT_EQ(found, expected) << "seed " << seed;
    }
  }
  EXPECT_GT(n_long, 1000);
}

// Every token that ends with the strings' first letter is an opener of them all.
TEST(Breakers, HeadsShareTheirTails) {
  Random random(1);
  const Vocabulary vocabulary = vocabulary_of(random, 1 << 18, 26);
  std::vector<std::string> strings(256);
  for (std::string& breaker : strings) {
    while (breaker.size() < 8) breaker += breaker.empty() ? "\xFF" : word(random, 1, 26);
  }
  const Request request({.dry_multiplier = 1, .dry_sequence_breakers = strings}, 1 << 18,
                        &vocabulary);
  EXPECT_LT(request.impl().breakers->size() * sizeof(Token), 1U << 20);
}

TEST(Breakers, TheCacheIsBoundedInBytes) {
  Random random(2);
  const Vocabulary vocabulary = vocabulary_of(random, 1000, 3);
  std::vector<std::weak_ptr<const std::vector<i32>>> tables;
  for (int i = 0; i < 16; ++i) {
    Settings settings{.dry_multiplier = 1};
    for (int n = 0; n < 400; ++n) settings.dry_breaker_ids.push_back(random.tokens(256, 1000));
    tables.push_back(Request(settings, 1000, &vocabulary).impl().breakers);
  }
  std::size_t bytes = 0;
  for (const auto& table : tables)
    bytes += table.expired() ? 0 : table.lock()->size() * sizeof(i32);
  EXPECT_FALSE(tables.back().expired());
  EXPECT_LE(bytes, 16U << 20);
}

}  // namespace
}  // namespace tokendraw::test
