// Saving and restoring a sequence.
#include <gmock/gmock.h>

#include <cstring>
#include <fstream>

#include "support/observation.h"

namespace tokendraw::test {
namespace {

using Bytes = std::vector<std::byte>;
using testing::ElementsAre;

constexpr std::size_t kVersionAt = 8;
constexpr std::size_t kChecksumAt = 12;
constexpr std::size_t kBodyAt = 20;
const std::vector<float> kLogits{3, 2, 2, 1, 0, 1, 0, 0, 1, 2, 0, 0, 0, 2};

Bytes pinned(const std::string& name) {
  std::ifstream file(TOKENDRAW_SOURCE_DIR "/tests/data/" + name, std::ios::binary);
  const std::string text(std::istreambuf_iterator<char>(file), {});
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

// It has every type of setting, breakers and an end token from a vocabulary, and a drawn token that
// mirostat has yet to learn from.
Bytes version_1() { return pinned("sequence-v1.bin"); }
// It is in its second turn's thinking, has post_thinking, and has just made a rewind.
Bytes version_2() { return pinned("sequence-v2.bin"); }

std::vector<Token> continue_for(Sequence& sequence, int count) {
  Sampler sampler(std::ssize(kLogits));
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = sampler.sample(sequence, kLogits).token;
  return tokens;
}

auto is_refused_with(const std::string& words) {
  return testing::ThrowsMessage<Error>(
      testing::AllOf(testing::StartsWith("saved sequence: "), testing::HasSubstr(words)));
}

TEST(Saved, Version1OpensWhole) {
  Sequence sequence = Sequence::restore(version_1());
  EXPECT_THAT(std::vector(sequence.history().begin(), sequence.history().end()),
              ElementsAre(1, 2, 9, 13, 1, 2, 3, 13, 13, 2, 13, 9));
  EXPECT_EQ(sequence.prompt_size(), 6);
  EXPECT_EQ(sequence.capacity(), 64);
  EXPECT_EQ(sequence.stream(), 3U);
  EXPECT_EQ(sequence.request().passed_over()[0], "max_tokens");
  sequence.accept(2);
  EXPECT_THAT(continue_for(sequence, 16),
              ElementsAre(2, 1, 3, 1, 13, 5, 1, 9, 1, 8, 1, 5, 9, 9, 13, 3));
  sequence.roll_back(20);
  EXPECT_THAT(continue_for(sequence, 8), ElementsAre(2, 13, 9, 2, 2, 1, 3, 1));
}

TEST(Saved, Version2OpensWhole) {
  Sequence sequence = Sequence::restore(version_2());
  EXPECT_THAT(std::vector(sequence.history().begin(), sequence.history().end()),
              ElementsAre(10, 1, 2, 3, 10, 9, 5, 1, 2, 9, 2));
  EXPECT_EQ(sequence.n_held(), 6);
  EXPECT_THAT(continue_for(sequence, 16),
              ElementsAre(3, 13, 1, 13, 11, 2, 9, 9, 2, 1, -2, 2, 2, -2, 1, -2));
}

TEST(Saved, ARestoredSequenceDrawsAndRollsBackAsItsOriginal) {
  for (int seed = 0; seed < 400; ++seed) {
    const Case given = random_case(seed, {.steps = 4});
    Sampler sampler(given.n_vocab);
    Sequence original = given.start();
    for (const Row& row : given.rows) {
      const Token drawn = observe(sampler, original, row, {}).draw.token;
      Sequence restored = Sequence::restore(original.save());
      ASSERT_EQ(restored.save(), original.save()) << given.describe();
      if (drawn == kNoToken) continue;
      original.accept(drawn);
      restored.accept(drawn);
      Sequence clone = original;
      for (int back = 0; back < 3 && !clone.history().empty(); ++back) {
        const Asked all = Asked::everything(given.n_vocab);
        ASSERT_EQ(
            difference(observe(sampler, restored, row, all), observe(sampler, clone, row, all)), "")
            << given.describe();
        restored.roll_back(1);
        clone.roll_back(1);
      }
    }
  }
}

TEST(Saved, OneWithoutASeedStillPicksItsOwn) {
  const Bytes saved = Sequence(Request({}, 9)).save();
  EXPECT_NE(Sequence::restore(saved).seed(), Sequence::restore(saved).seed());
}

TEST(Saved, DamageIsRefusedByName) {
  const Bytes whole = version_1();
  for (std::size_t at = 0; at < whole.size(); ++at) {
    Bytes changed = whole;
    changed[at] ^= std::byte{0x10};
    const char* cause = at < kVersionAt ? "not one" : at < kChecksumAt ? "version" : "checksum";
    EXPECT_THAT([&] { return Sequence::restore(changed); }, is_refused_with(cause));
    EXPECT_THAT([&] { return Sequence::restore(std::span(whole).first(at)); }, is_refused_with(""));
  }
}

void spoil_each_byte(const Bytes& whole) {
  int n_refused = 0;
  int n_run = 0;
  for (std::size_t at = kBodyAt; at < whole.size(); ++at) {
    for (const int value : {0x00, 0x01, 0x7F, 0xFF}) {
      Bytes bytes = whole;
      bytes[at] = static_cast<std::byte>(value);
      std::uint64_t sum = 0xCBF29CE484222325;
      for (const std::byte byte : std::span(bytes).subspan(kBodyAt)) {
        sum = (sum ^ static_cast<std::uint64_t>(byte)) * 0x100000001B3;
      }
      std::memcpy(&bytes[kChecksumAt], &sum, sizeof sum);
      try {
        Sequence sequence = Sequence::restore(bytes);
        continue_for(sequence, 2);
        sequence.roll_back(3);
        continue_for(sequence, 2);
        ++n_run;
      } catch (const Error&) {
        ++n_refused;
      }
    }
  }
  EXPECT_GT(n_refused, 500);
  EXPECT_GT(n_run, 500);
}

TEST(Saved, WrongContentsUnderARightChecksumAreRefusedOrHarmless) {
  spoil_each_byte(version_1());
  spoil_each_byte(version_2());
}

}  // namespace
}  // namespace tokendraw::test
