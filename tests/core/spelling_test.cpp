// A setting's text is spelt exactly, whatever the caller's tokenizer adds, drops or overlooks.
#include <gmock/gmock.h>

#include <algorithm>

#include "support/random.h"
#include "tokendraw/settings.h"
#include "tokendraw/vocabulary.h"

namespace tokendraw::test {
namespace {

using Texts = std::vector<std::string>;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// Like SentencePiece, it puts a space first. It takes the longest match among the tokens from
// `first_known` on, and drops a byte that has none.
Vocabulary prefixing_vocabulary(const Texts& texts, Token first_known = 0) {
  return {texts, [=](std::string_view given) {
            const std::string spaced = std::string(" ").append(given);
            std::vector<Token> tokens;
            for (std::string_view text = spaced; !text.empty();) {
              const auto match = [&](const std::string& piece) {
                return text.starts_with(piece) ? piece.size() : 0;
              };
              const auto best =
                  std::ranges::max_element(texts.begin() + first_known, texts.end(), {}, match);
              if (match(*best) > 0) tokens.push_back(static_cast<Token>(best - texts.begin()));
              text.remove_prefix(std::max<std::size_t>(match(*best), 1));
            }
            return tokens;
          }};
}

Texts spelt(const Vocabulary& vocabulary, const std::string& json_text) {
  const std::string json = R"({"stop_token_ids": ")" + json_text + "\"}";
  Texts texts;
  for (const Token token : parse_settings(json, &vocabulary).stop_token_ids)
    texts.emplace_back(vocabulary.text(token));
  return texts;
}

const Vocabulary kPrefixing =
    prefixing_vocabulary({"<s>", "[INST]", "[]", "\t", " ", "\n", "\n\n", "0", "a", "b", "c", " a",
                          "ab", "bcc", "[", "]"},
                         4);

TEST(Spelling, LeavesOutTheTokenizersSpace) {
  EXPECT_THAT(spelt(kPrefixing, "\\n"), ElementsAre("\n"));
  EXPECT_THAT(spelt(kPrefixing, "a"), ElementsAre("a"));
  EXPECT_THAT(spelt(kPrefixing, " a"), ElementsAre(" a"));
  // The tokenizer's split holds, although "a" and "bcc" would be fewer tokens.
  EXPECT_THAT(spelt(kPrefixing, "abcc"), ElementsAre("ab", "c", "c"));
}

TEST(Spelling, FindsControlTokensThatTheTokenizerDoesNot) {
  EXPECT_THAT(spelt(kPrefixing, "<s>"), ElementsAre("<s>"));
  EXPECT_THAT(spelt(kPrefixing, "a[[INST]a\\n<s><s> a"),
              ElementsAre("a", "[", "[INST]", "a", "\n", "<s>", "<s>", " a"));
  EXPECT_THAT(spelt(kPrefixing, "[]"), ElementsAre("[", "]"));
}

TEST(Spelling, KeepsWhatTheTokenizerDropsIfATokenHasIt) {
  EXPECT_THAT(spelt(kPrefixing, "\\tabcc"), ElementsAre("\t", "a", "bcc"));
  EXPECT_THAT(spelt(kPrefixing, "a?"), ElementsAre(" a"));
}

TEST(Spelling, AnyTextOfTokensIsSpeltExactly) {
  for (int seed = 0; seed < 300; ++seed) {
    Random random(seed);
    Texts texts(12);
    for (std::string& text : texts) {
      for (int n = random.between(1, 4); n > 0; --n) text += " 0ab<>"[random.below(6)];
    }
    std::string text = "a";
    texts.push_back(text);
    for (const Token token : random.tokens(6, 12)) text += texts[token];
    std::string joined;
    for (const std::string& piece : spelt(prefixing_vocabulary(texts), text)) joined += piece;
    ASSERT_EQ(joined, text) << "seed " << seed;
  }
}

TEST(Spelling, ABadWordIsBannedWithAndWithoutASpace) {
  EXPECT_THAT(parse_settings(R"({"bad_words": ["a", "\n", "<s>"]})", &kPrefixing).bad_words_ids,
              ElementsAre(ElementsAre(8), ElementsAre(11), ElementsAre(5), ElementsAre(0)));
}

TEST(Spelling, EachStretchBetweenControlTokensCountsAsAText) {
  std::string text;
  for (int i = 0; i <= 1 << 15; ++i) text += "b<s>";
  EXPECT_THAT([&] { spelt(kPrefixing, text); }, ThrowsMessage<Error>(HasSubstr("32768 texts")));
}

}  // namespace
}  // namespace tokendraw::test
