// What history stages cost, counted and not timed, and that what they skip does not matter.
#include <gtest/gtest.h>

#include <map>
#include <vector>

#include "backend/sequence_impl.h"
#include "engine/step.h"
#include "support/random.h"

namespace tokendraw {
namespace {

constexpr i32 kVocab = 1 << 18;

struct CountedToken {
  Token token;
  i64* work;

  operator Token() const { return token; }
  bool operator==(const CountedToken& other) const { return *this == other.token; }
  bool operator==(Token other) const {
    ++*work;
    return token == other;
  }
};

struct CountedText {
  const Token* tokens;
  i64* work;

  CountedToken operator[](i32 i) const { return {tokens[i], work}; }
  CountedText operator+(i32 n) const { return {tokens + n, work}; }
  CountedText operator-(i32 n) const { return {tokens - n, work}; }
  operator const Token*() const { return tokens; }
};

struct CountedBreakers {
  BreakerTable table;
  i64* work;

  [[nodiscard]] i32 longest() const { return table.longest(); }
  [[nodiscard]] bool is_opener(Token token) const {
    ++*work;
    return table.is_opener(token);
  }
  i32 prepend(Token token, i32& state) const {
    ++*work;
    return table.prepend(token, state);
  }
  [[nodiscard]] i32 length_at(Token token, i32 state) const {
    ++*work;
    return table.length_at(token, state);
  }
};

struct CountingRow {
  SoloTeam solo;
  i32 edits = 0;

  SoloTeam& team() { return solo; }
  void edit(Token /*token*/, Edit /*change*/) { ++edits; }
};

// The most comparisons and breaker checks in one step over a period-3 history: the first, those
// after an accept, and one after a roll-back.
i64 most_dry_work(Settings settings, i32 window) {
  settings.dry_multiplier = 0.8F;
  settings.dry_penalty_last_n = window;
  settings.dry_breaker_ids = {{7}, {8, 9, 10}};
  Sequence sequence(Request(settings, kVocab));
  const auto extend = [&] { sequence.accept(static_cast<Token>(sequence.history().size() % 3)); };
  for (i32 i = 0; i < window + 100; ++i) extend();

  i64 most = 0;
  for (int round = 0; round < 8; ++round) {
    const Program& program = sequence.impl().program();
    Step step = step_of(program, sequence.impl().state, {}, nullptr, nullptr);
    CountingRow row;
    i64 work = 0;
    program.stages[0].visit<Only<Dry>>([&](const Dry& dry) {
      dry.apply_to(row, step, CountedText{sequence.history().data(), &work},
                   CountedBreakers{program.breakers, &work});
    });
    EXPECT_EQ(row.edits, 1);
    EXPECT_GE(work, window);
    most = std::max(most, work);
    if (round == 5) sequence.roll_back(20);
    extend();
  }
  return most;
}

TEST(Work, DryIsLinearOnPeriodicText) {
  for (const DryRule rule : {DryRule::llama_cpp, DryRule::mlxcel}) {
    // Near a base of 1, the longest repeat that matters is the whole window.
    for (const float base : {1.75F, 1.001F}) {
      const Settings settings{.dry_base = base, .dry_rule = rule};
      const i64 work = most_dry_work(settings, 4096);
      EXPECT_LE(work, 8 * 4096);
      EXPECT_LE(most_dry_work(settings, 8192), 2 * work + 1024);
    }
  }
}

// Every position starts all of the breakers, and none is ever complete.
TEST(Work, DryDoesNotGrowWithTheBreakers) {
  constexpr i32 kWindow = 4090;
  for (const DryRule rule : {DryRule::llama_cpp, DryRule::mlxcel}) {
    Settings settings{.dry_multiplier = 1, .dry_base = 1.0001F, .dry_rule = rule};
    for (Token last = 100; last < 1100; ++last) {
      settings.dry_breaker_ids.emplace_back(255, 5).push_back(last);
    }
    Sequence sequence(Request(settings, kVocab));
    for (i32 i = 0; i < kWindow; ++i) sequence.accept(i % 1000 == 500 ? 6 : 5);
    const Program& program = sequence.impl().program();
    Step step = step_of(program, sequence.impl().state, {}, nullptr, nullptr);
    CountingRow row;
    i64 work = 0;
    program.stages[0].visit<Only<Dry>>([&](const Dry& dry) {
      dry.apply_to(row, step, CountedText{sequence.history().data(), &work},
                   CountedBreakers{program.breakers, &work});
    });
    EXPECT_EQ(row.edits, 2);
    EXPECT_LE(work, 16 * kWindow);
  }
}

// Passing over a period's matches must keep their starts good for when the period breaks.
TEST(Work, SkippedRepeatsHideNothing) {
  constexpr i32 kLength = 1800;
  for (int seed = 0; seed < 12; ++seed) {
    test::Random random(seed);
    const i32 shortest = random.between(1, 4);
    const i32 most = shortest + random.pick({0, 5, 40});
    const i32 window = random.pick({1200, kLength});
    std::vector<Token> text = random.tokens(8, 3);
    for (i32 period = 3; std::ssize(text) < kLength;) {
      if (random.chance(0.02)) period = random.between(1, 7);
      text.push_back(random.chance(0.02) ? random.below(3) : text[text.size() - period]);
    }
    const Buffer memory(sizeof(i32) * (kLength + 16));
    std::fill_n(memory.data(), memory.size(), std::byte{0});
    Arena arena(memory.data());
    Repeats repeats;
    repeats.place(arena, window);
    SoloTeam team;
    for (i32 end = 1400; end <= kLength; end += random.pick({0, 1, 1, 1, 1, 2})) {
      const i32 begin = std::max(end - window, 0);
      std::map<Token, i32> found;
      std::map<Token, i32> expected;
      const auto note = [&](auto& longest, i32 lag, i32 length) {
        longest[text[end - lag]] = std::max(longest[text[end - lag]], std::min(length, most));
        return length >= most;
      };
      repeats.find(team, text.data(), begin, end, shortest,
                   [&](i32 lag, i32 length) { return note(found, lag, length); });
      for (i32 lag = 1; lag < end - begin; ++lag) {
        i32 length = 0;
        while (length < std::min(most, end - begin - lag) &&
               text[end - 1 - length] == text[end - 1 - length - lag])
          ++length;
        if (length >= shortest) note(expected, lag, length);
      }
      ASSERT_EQ(found, expected) << "seed " << seed << ", at " << end;
    }
  }
}

TEST(Work, ATableThatGrowsInDirtyMemoryKeepsItsCounts) {
  constexpr i32 kLimit = 5000;
  const Buffer memory(1 << 18);
  std::fill_n(memory.data(), memory.size(), std::byte{0xA5});
  Arena arena(memory.data());
  TokenTable table;
  table.place(arena, kLimit);
  ASSERT_LE(arena.size(), memory.size());

  test::Random random(1);
  SoloTeam team;
  const std::vector<Token> tokens = random.tokens(kLimit, kVocab);
  std::map<Token, u32> expected;
  for (i32 i = 0; i < kLimit; ++i) {
    for (const Token token : {tokens[i], tokens[random.between(0, i)]}) {
      ASSERT_EQ(table.entry(team, token).first++, expected[token]++);
    }
  }
  std::map<Token, u32> listed;
  for (i32 i = 0; i < table.size(); ++i) listed[table[i].token()] += table[i].first;
  EXPECT_EQ(listed, expected);
}

// So no step can clear or upload anything of the vocabulary's size.
TEST(Work, ASequencesMemoryIsTheSameForAnyLargeVocabulary) {
  const Settings settings{
      .repeat_penalty = 1.1F, .repeat_last_n = -1, .dry_multiplier = 1, .no_repeat_ngram_size = 3};
  const auto bytes = [&](i32 n_vocab) {
    return Sequence(Request(settings, n_vocab)).impl().memory.size();
  };
  EXPECT_EQ(bytes(kVocab), bytes(kMaxVocabulary));
}

}  // namespace
}  // namespace tokendraw
