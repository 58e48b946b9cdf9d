// Banned strings, against a plain search of the decoded text.
#include <map>
#include <set>

#include "suite/backend_suite.h"
#include "support/text_case.h"
#include "tokendraw/speculate.h"

namespace tokendraw::test {
namespace {

using Tokens = std::vector<Token>;

struct PhraseCase : TextCase {
  PhraseCase(Random& random, int n_pieces) : TextCase(random, kCasedLetters, n_pieces) {
    for (int count = random.between(1, 12); count > 0; --count)
      phrases.push_back(random_text(random, kCasedLetters, random.pick({2, 2, 3, 3, 4, 6})));
    prompt = random.tokens(random.between(0, 4), size());
    // Each stage with a state has to come back as it was.
    chain = random.pick({R"("top_k": 20)", R"("mirostat": 2)", R"("adaptive_target": 0.3)",
                         R"("dry_multiplier": 1, "repeat_penalty": 1.3, "min_p": 0.02)",
                         R"("no_repeat_ngram_size": 3, "top_p": 0.99)"});
  }

  [[nodiscard]] Sequence start(int margin, bool can_rewind = true) const {
    Sequence sequence(request("{" + chain + R"(, "banned_strings": )" + json_of(phrases) +
                              R"(, "banned_strings_margin": )" + std::to_string(margin) + "}"),
                      {.capacity = 8, .seed = 7, .can_rewind = can_rewind});
    sequence.accept_prompt(prompt);
    return sequence;
  }

  // Whether history[first, ...) and then the token hold a phrase.
  [[nodiscard]] bool completes(std::span<const Token> history, std::size_t first,
                               Token token) const {
    return holds_phrase(text_of(history.subspan(first)) + text_of({&token, 1}), phrases);
  }

  std::vector<std::string> phrases;
  Tokens prompt;
  std::string chain;
};

Tokens copy_of(std::span<const Token> tokens) { return {tokens.begin(), tokens.end()}; }

// The manual's rule, on a sequence that knows no phrase and is given its bans as a mask.
Tokens rewind_plainly(const PhraseCase& given, std::size_t length, int n_live, int& n_rewinds,
                      int& n_dead_ends) {
  Sampler sampler(given.size());
  Sequence sequence(given.request("{" + given.chain + "}"), {.seed = 7});
  sequence.accept_prompt(given.prompt);
  std::map<Tokens, std::set<Token>> bans;
  while (sequence.history().size() < length) {
    const Tokens history = copy_of(sequence.history());
    std::vector<std::uint32_t> mask((given.size() + 31) / 32);
    for (Token token = 0; token < given.size(); ++token) {
      if (!bans[history].contains(token) && !given.completes(history, history.size(), token))
        mask[token / 32] |= 1U << (token % 32);
    }
    const Draw draw = sampler.draw(sequence, given.row_after(history, n_live), {.mask = mask});
    const bool is_dead_end = draw.status != Status::ok;
    if (!is_dead_end && !given.completes(history, given.prompt.size(), draw.token)) {
      sequence.accept(draw.token);
      continue;
    }
    if (history.size() == given.prompt.size()) break;
    std::size_t first = history.size() - 1;
    while (!is_dead_end && !given.completes(history, first, draw.token)) --first;
    bans[copy_of(std::span(history).first(first))].insert(history[first]);
    sequence.roll_back(static_cast<int>(history.size() - first));
    ++n_rewinds;
    n_dead_ends += is_dead_end ? 1 : 0;
  }
  return copy_of(sequence.history());
}

// Returns the tokens that a stream would have let go of.
Tokens generate(Sampler& sampler, Sequence& sequence, const PhraseCase& given, std::size_t length,
                int n_live) {
  Tokens released;
  for (Status status = Status::ok;
       status != Status::no_candidate && sequence.history().size() < length;) {
    const std::size_t before = sequence.history().size();
    const Draw draw = sampler.sample(sequence, given.row_after(sequence.history(), n_live));
    status = draw.status;
    const std::span history = sequence.history();
    EXPECT_EQ(history.size() + draw.take_back(), before + (status == Status::ok ? 1 : 0));
    const std::size_t settled = history.size() - sequence.n_held();
    EXPECT_GE(settled, released.size());
    while (released.size() < settled) released.push_back(history[released.size()]);
  }
  return released;
}

}  // namespace

TEST_P(BackendSuite, PhrasesBanExactlyTheTokensThatWouldCompleteOne) {
  for (int seed = 0; seed < cases(40); ++seed) {
    Random random(seed);
    const PhraseCase given(random, seed % 8 == 0 ? 1500 : 60);
    Sampler sampler = sampler_for(given.size());
    Sequence sequence(given.request(R"({"banned_strings": )" + json_of(given.phrases) + "}"),
                      {.seed = 1});
    sequence.accept_prompt(given.prompt);
    std::vector<float> processed(given.size());
    for (int step = 0; step < 24; ++step) {
      const Tokens history = copy_of(sequence.history());
      ASSERT_EQ(sampler.sample(sequence, std::vector<float>(given.size()), {.processed = processed})
                    .status,
                Status::ok);
      const std::size_t first = std::max<int>(sequence.prompt_size(), std::ssize(history) - 20);
      for (Token token = 0; token < given.size(); ++token) {
        ASSERT_EQ(processed[token] == -INFINITY, given.completes(history, first, token))
            << "seed " << seed << ", step " << step << ", token " << token;
      }
      if (random.chance(0.15))
        sequence.roll_back(random.between(
            1, std::min(step + 1, 1 + static_cast<int>(history.size()) - sequence.prompt_size())));
    }
  }
}

TEST_P(BackendSuite, PhrasesBanTheSameAmongTheBestTokensAlone) {
  int n_late = 0;
  for (int seed = 0; seed < cases(24) || n_late == 0; ++seed) {
    Random random(seed);
    const PhraseCase given(random, seed % 2 == 0 ? 2500 : 400);
    const Request request =
        given.request(R"({"top_k": 12, "banned_strings": )" + json_of(given.phrases) + "}");
    Sequence sequence(request, {.seed = 1, .can_rewind = seed % 3 == 0});
    Sampler sampler = sampler_for(given.size());
    Sampler baseline = baseline_for(given.size());
    std::vector<float> edited(given.size());
    for (int step = 0; step < 24; ++step) {
      const std::vector<float> row = given.row_after(sequence.history(), 4 * given.size());
      // A chain that stops before the cut edits the whole row.
      const auto n_edits = static_cast<std::int32_t>(request.stages().size()) - 1;
      baseline.draw(sequence, row, {.last_stage = n_edits, .processed = edited});
      const Draw expected = baseline.draw(sequence, edited, {.first_stage = n_edits});
      ASSERT_EQ(sampler.sample(sequence, row).token, expected.token)
          << "seed " << seed << ", step " << step;
      n_late += sequence.last_route() == Route::late_edits ? 1 : 0;
      ASSERT_LT(seed, 100) << "the route never ran";
    }
  }
}

TEST_P(BackendSuite, RewindsFollowThePlainRule) {
  int n_dead_ends = 0;
  int n_compared = 0;
  for (int seed = 0; seed < cases(40) || n_dead_ends == 0; ++seed) {
    Random random(seed);
    const PhraseCase given(random, 30);
    const int n_live = random.pick({2, 3, 30});
    int n_rewinds = 0;
    const Tokens expected = rewind_plainly(given, 32, n_live, n_rewinds, n_dead_ends);
    if (n_rewinds >= 64) continue;
    n_compared += n_rewinds;
    Sampler sampler = sampler_for(given.size());
    Sequence sequence = given.start(256);
    generate(sampler, sequence, given, 32, n_live);
    ASSERT_EQ(copy_of(sequence.history()), expected) << "seed " << seed;
  }
  EXPECT_GT(n_compared, 0);
}

TEST_P(BackendSuite, AStreamNeverLosesATokenThatItLetGoOf) {
  for (int seed = 0; seed < cases(40); ++seed) {
    Random random(seed);
    const PhraseCase given(random, 30);
    Sampler sampler = sampler_for(given.size());
    Sequence sequence = given.start(random.pick({0, 0, 1, 8}));
    const Tokens released = generate(sampler, sequence, given, 60, random.pick({3, 30}));
    ASSERT_EQ(released, copy_of(sequence.history().first(released.size()))) << "seed " << seed;
    ASSERT_FALSE(holds_phrase(given.text_of(sequence.history().subspan(given.prompt.size())),
                              given.phrases));
  }
}

TEST_P(BackendSuite, RewindsAreTheSameWithDraftsAndAfterSaving) {
  for (int seed = 0; seed < cases(24); ++seed) {
    Random random(seed);
    const PhraseCase given(random, 30);
    const int margin = random.pick({0, 2, 8});
    Sampler baseline = baseline_for(given.size());
    Sequence plain = given.start(margin);
    const Tokens settled = generate(baseline, plain, given, 60, 8);

    Sampler sampler = sampler_for(given.size());
    Sequence sequence = given.start(margin);
    for (Status status = Status::ok;
         status != Status::no_candidate && sequence.history().size() < 60;) {
      // The drafts are the target's own tokens, but for those that complete a phrase.
      Sequence drafter = given.start(margin, /*can_rewind=*/false);
      drafter.follow(sequence.history());
      Tokens draft;
      std::vector<float> rows;
      for (const int length = random.between(0, 4);;) {
        const std::vector<float> row = given.row_after(drafter.history(), 8);
        rows.insert(rows.end(), row.begin(), row.end());
        if (std::ssize(draft) == length || baseline.sample(drafter, row).status != Status::ok)
          break;
        draft.push_back(drafter.history().back());
      }
      const std::size_t before = sequence.history().size();
      sequence.accept(draft);
      sequence.roll_back(static_cast<int>(draft.size()));
      const Verdict verdict =
          verify(sampler, {.sequence = &sequence, .tokens = draft, .logits = rows},
                 random.pick({Verification::shared_noise, Verification::block}));
      status = verdict.status;
      ASSERT_EQ(sequence.history().size() + verdict.take_back(),
                before + verdict.n_accepted + (status == Status::ok ? 1 : 0));
      sequence = random.chance(0.5) ? Sequence(sequence) : Sequence::restore(sequence.save());
    }
    ASSERT_GE(sequence.history().size(), settled.size());
    ASSERT_EQ(copy_of(sequence.history().first(settled.size())), settled) << "seed " << seed;
  }
}

TEST_P(BackendSuite, ASearchWithNoWayOutEnds) {
  // Every text of six of these letters is banned, and there are 4^5 ways to begin one.
  const Vocabulary vocabulary({"a", "b", "c", "d"}, nullptr);
  std::vector<std::string> phrases;
  for (int code = 0; code < 1 << 12; ++code) {
    std::string& phrase = phrases.emplace_back();
    for (int shift = 0; shift < 12; shift += 2)
      phrase += static_cast<char>('a' + (code >> shift) % 4);
  }
  Sequence sequence(
      Request::from_json(R"({"banned_strings": )" + json_of(phrases) + "}", 4, &vocabulary),
      {.can_rewind = true});
  Sampler sampler = sampler_for(4);
  int n_steps = 0;
  while (n_steps < 1000 &&
         sampler.sample(sequence, std::vector<float>(4)).status != Status::no_candidate)
    ++n_steps;
  EXPECT_LT(n_steps, 1000);
  EXPECT_LT(sequence.history().size(), 6);
}

}  // namespace tokendraw::test
