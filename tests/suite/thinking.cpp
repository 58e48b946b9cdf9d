// Thinking tags, phases and loops, against plain statements of their rules.
#include "suite/backend_suite.h"
#include "support/text_case.h"
#include "tokendraw/speculate.h"

namespace tokendraw::test {
namespace {

using Tokens = std::vector<Token>;

const std::vector<std::string> kTagLetters{"<t>", "</t>", "<call>", "<", "t>", "a", " ", "é", "a"};
const std::string kTags =
    R"("thinking_start_tags": "<t>", "thinking_end_tags": ["</t>", "<call>"], "seed": 3)";

// The latest marker in the decoded text, or "".
std::string latest_marker(const std::string& text) {
  for (std::size_t end = text.size(); end > 0; --end) {
    for (const char* marker : {"<t>", "</t>", "<call>", "#"}) {
      if (std::string_view(text).substr(0, end).ends_with(marker)) return marker;
    }
  }
  return "";
}

int plain_period(std::span<const Token> output, int shortest, int longest, int count) {
  for (int period = shortest; period <= longest && period * count <= std::ssize(output); ++period) {
    const std::span loop = output.last(static_cast<std::size_t>(period) * count);
    if (std::equal(loop.begin() + period, loop.end(), loop.begin())) return period;
  }
  return 0;
}

// Samples from rows that prefer the tokens of `wanted`, in turn and over again.
std::string text_from(Sampler& sampler, const Vocabulary& vocabulary, const std::string& settings,
                      const Tokens& prompt, const Tokens& wanted, int count) {
  Sequence sequence(Request::from_json("{" + settings + "}", vocabulary.size(), &vocabulary,
                                       {.overrides = R"({"top_k": 1})"}));
  sequence.accept_prompt(prompt);
  std::string text;
  for (int i = 0; i < count && !text.ends_with('#'); ++i) {
    std::vector<float> row(vocabulary.size());
    row[wanted[i % wanted.size()]] = 1;
    text += vocabulary.text(sampler.sample(sequence, row).token);
  }
  return text;
}

Vocabulary small_vocabulary() {
  const std::vector<std::string> texts{"#", "ok", "\xE9\x9B", "\xA8", " <",  "t>",
                                       "<", "/",  "call>",    "!",    "\xE9"};
  const auto tokenize = [](std::string_view text) {
    return text == "</t>" ? Tokens{6, 7, 5} : text == "<t>" ? Tokens{6, 5} : Tokens{9, 9};
  };
  return {texts, tokenize, {0}};
}

}  // namespace

TEST_P(BackendSuite, EachPhaseDrawsAsItsOwnRequestWould) {
  const std::initializer_list<const char*> chains{
      R"("top_k": 4)",
      R"("top_p": 0.7, "temperature": 2)",
      R"("temperature": 0.3)",
      R"("dry_multiplier": 2, "dry_allowed_length": 1, "dry_penalty_last_n": 9, "min_p": 0.1)",
      R"("dry_multiplier": 1, "dry_sequence_breakers": ["a"], "dry_rule": "mlxcel", "typical_p": 0.8)",
      R"("repeat_penalty": 2, "repeat_last_n": 5)",
      R"("presence_penalty": 1, "repeat_last_n": -1, "top_k": 9)"};
  int n_after = 0;
  for (int seed = 0; seed < cases(30) || n_after == 0; ++seed) {
    Random random(seed);
    const TextCase given(random, kTagLetters, 40);
    const std::string first = std::string("{") + random.pick(chains) + ", ";
    const std::string second = std::string("{") + random.pick(chains) + "}";
    const Request before = given.request(first + R"("seed": 3})");
    const Request after = Request::from_json(first + R"("seed": 3})", given.size(),
                                             &given.vocabulary, {.overrides = second});
    const std::string both = (first + kTags).append(R"(, "post_thinking": )").append(second) + '}';
    Sequence sequence(given.request(both), {.capacity = 4});
    sequence.accept_prompt(random.tokens(random.between(0, 9), given.size()));
    Sampler sampler = sampler_for(given.size());
    Sampler baseline = baseline_for(given.size());
    const auto draw_plainly = [&](std::span<const Token> history) {
      const std::string marker = latest_marker(given.text_of(history));
      const bool has_ended = marker == "</t>" || marker == "<call>";
      n_after += has_ended ? 1 : 0;
      Sequence plain(has_ended ? after : before);
      plain.accept(history);
      return baseline.draw(plain, given.row_after(history, 30)).token;
    };
    for (int round = 0; round < 12; ++round) {
      // A right draft, so that the phase changes in the middle of it.
      Tokens expected(sequence.history().begin(), sequence.history().end());
      const std::size_t length = expected.size();
      std::vector<float> rows;
      for (int i = random.between(1, 4); i > 0; --i) {
        const std::vector<float> row = given.row_after(expected, 30);
        rows.insert(rows.end(), row.begin(), row.end());
        expected.push_back(draw_plainly(expected));
      }
      const std::span draft = std::span(expected).subspan(length, expected.size() - length - 1);
      verify(sampler, {.sequence = &sequence, .tokens = draft, .logits = rows});
      ASSERT_TRUE(std::ranges::equal(sequence.history(), expected))
          << "seed " << seed << ", round " << round;
      if (random.chance(0.3))
        sequence.roll_back(random.between(1, std::min<int>(6, expected.size())));
      if (random.chance(0.1)) sequence.accept(0);
      if (random.chance(0.2)) sequence = Sequence::restore(sequence.save());
      ASSERT_EQ(sequence.is_thinking(), latest_marker(given.text_of(sequence.history())) == "<t>");
    }
  }
}

TEST_P(BackendSuite, TheBudgetReadsTheText) {
  const Vocabulary vocabulary = small_vocabulary();
  Sampler sampler = sampler_for(vocabulary.size());
  const auto text = [&](const std::string& more, const Tokens& prompt, const Tokens& wanted,
                        int count) {
    return text_from(sampler, vocabulary, kTags + R"(, "thinking_budget": 2)" + more, prompt,
                     wanted, count);
  };
  const Tokens opened{4, 5};  // the tag's first byte is merged with a space
  const std::string message = R"(, "thinking_message": "!!")";
  EXPECT_EQ(text("", opened, {1}, 6), "okok</t>ok");
  EXPECT_EQ(text("", opened, {1, 2, 3}, 6), "ok\xE9\x9B\xA8</t>");
  EXPECT_EQ(text("", opened, {10}, 8), "\xE9\xE9\xE9\xE9\xE9</t>") << "a character that never ends";
  EXPECT_EQ(text(message, opened, {1}, 8), "okok!!</t>ok");
  EXPECT_EQ(text(message, opened, {1, 6, 1, 1, 1}, 5), "ok</t>ok") << "the model began the tag";
  EXPECT_EQ(text(message, opened, {6, 8, 1, 1, 1}, 5), "<call>okokok") << "the second tag";
  EXPECT_EQ(text(message + R"(, "banned_strings": "!!")", opened, {1}, 6), "okok!</t>");
  EXPECT_EQ(text("", {4, 5, 1, 1, 1, 0}, {1}, 4), "okokokok") << "an earlier turn left it open";
}

TEST_P(BackendSuite, ALoopEndsTheTextOrTheThinking) {
  const Vocabulary vocabulary = small_vocabulary();
  Sampler sampler = sampler_for(vocabulary.size());
  const auto text = [&](const std::string& action, const Tokens& prompt, const Tokens& wanted) {
    return text_from(
        sampler, vocabulary,
        kTags +
            R"(, "thinking_message": "!!", "repetition_detection": {"max_pattern_size": 4, "min_count": 3, "action": ")" +
            action + "\"}",
        prompt, wanted, 12);
  };
  EXPECT_EQ(text("end", {1, 1, 1, 4, 5}, {1}), "okokok#");
  EXPECT_EQ(text("close_thinking", {4, 5}, {1}), "okokok!!</t>okokok#");
  EXPECT_EQ(text("close_thinking", {}, {1, 9}), "ok!ok!ok!#");
  EXPECT_EQ(text("close_thinking", {4, 5, 2}, {3, 2}), "\xA8雨雨雨!!</t>");
  EXPECT_EQ(text("report", {}, {9}), "!!!!!!!!!!!!");
}

TEST_P(BackendSuite, LoopsAreFoundByThePlainRule) {
  Sampler sampler = sampler_for(4);
  int n_found = 0;
  for (int seed = 0; seed < cases(60) || n_found == 0; ++seed) {
    Random random(seed);
    const int longest = random.pick({1, 3, 20, 700});
    const LoopDetection rule{longest, random.pick({0, 1, random.between(1, longest)}),
                             random.between(2, 4)};
    Settings settings{.top_k = 1, .stop_token_ids = {3}};
    settings.others["repetition_detection"] = rule;
    Sequence sequence(Request(settings, 4));
    const Tokens pattern = random.tokens(random.between(1, longest + 1), 3);
    sequence.accept_prompt(pattern);
    for (int step = 0; step < 8; ++step) {
      for (int i = random.between(1, std::ssize(pattern)); i > 0; --i)
        sequence.accept(pattern[sequence.history().size() % pattern.size()]);
      if (random.chance(0.1)) sequence.accept(random.below(3));
      const int period = plain_period(sequence.history().subspan(pattern.size()),
                                      std::max(rule.min_pattern_size, 1), longest, rule.min_count);
      n_found += period > 0 ? 1 : 0;
      ASSERT_EQ(sequence.loop_period(), period) << "seed " << seed;
      ASSERT_EQ(sampler.draw(sequence, std::vector<float>{1, 0, 0, 0}).token, period > 0 ? 3 : 0)
          << "seed " << seed;
    }
  }
}

}  // namespace tokendraw::test
