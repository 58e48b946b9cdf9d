// The adapter on candidate arrays.
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "llama/arrays.h"
#include "llama/loops.h"
#include "tokendraw/llama.hpp"

namespace tokendraw::test {
namespace {

constexpr std::int32_t kVocab = 3001;

Request request_of(const std::string& fields) {
  return Request::from_json(R"({"seed": 5, )" + fields + "}", kVocab);
}

TEST(Adapter, FollowsTheEngineStepByStep) {
  for (const char* fields : {R"("top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8)",
                             R"("top_k": 3, "repeat_penalty": 1.4, "dry_multiplier": 1)",
                             R"("dialect": "vllm", "top_k": 9, "presence_penalty": 2)",
                             R"("mirostat": 2)", R"("min_p": 0.1, "adaptive_target": 0.3)"}) {
    Sequence sequence(request_of(fields));
    const llama_sampler_ptr sampler = llama::make_sampler(sequence.request());
    const std::vector<float> row = normal_row(kVocab, 1);
    const auto best = static_cast<Token>(std::ranges::max_element(row) - row.begin());
    const std::vector<Token> prompt{best, 8, best};
    sequence.accept_prompt(prompt);
    for (const Token token : prompt) llama_sampler_accept(sampler.get(), token);
    for (int step = 0; step < 30; ++step) {
      const Outcome ours = applied(sampler.get(), row);
      const Outcome expected = engine_outcome(sequence, row);
      ASSERT_EQ(ours.token, expected.token) << fields << step;
      ASSERT_LT(distance(ours, expected), 1e-6) << fields << step;
      llama_sampler_accept(sampler.get(), ours.token);
      sequence.accept(ours.token);
    }
    EXPECT_EQ(llama::sequence_of(sampler.get()).prompt_size(), 3);
  }
}

TEST(Adapter, ListsLargeAndSmallKeptSetsInTurn) {
  Sequence sequence(request_of(R"("top_p": 0.9, "temperature": 0.7)"));
  const llama_sampler_ptr sampler = llama::make_sampler(sequence.request());
  for (std::uint32_t attempt = 0; const float spread : {0.1F, 0.1F, 5.0F, 0.1F}) {
    const std::vector<float> row = normal_row(kVocab, 2, spread);
    const Outcome ours = applied(sampler.get(), row);
    const Outcome expected = engine_outcome(sequence, row, attempt++);
    EXPECT_EQ(expected.kept.size() > 2000, spread < 1);
    EXPECT_EQ(ours.token, expected.token);
    EXPECT_LT(distance(ours, expected), 1e-6);
  }
}

// On rows this wide, the adapter picks the contenders out instead of copying the array.
TEST(Adapter, FollowsTheEngineOnWideRows) {
  constexpr std::int32_t kWide = 100'003;
  std::vector<std::vector<float>> rows(6, normal_row(kWide, 1));
  for (float& logit : rows[1]) logit = std::round(logit / 4);
  std::ranges::sort(rows[2]);
  std::fill_n(rows[3].begin(), kWide - 3, -INFINITY);
  rows[4][kWide - 1] = INFINITY;
  rows[5][70'000] = NAN;
  for (const char* fields : {R"("top_k": 5, "top_p": 0.99)", R"("temperature": 0)",
                             R"("top_k": 3, "presence_penalty": 30, "logit_bias": [[99, 14]])",
                             R"("dialect": "vllm", "temperature": 3, "min_p": 0.7, "top_k": 20)"}) {
    for (const std::vector<float>& row : rows) {
      Sequence sequence(Request::from_json(std::string(R"({"seed": 1, )") + fields + "}", kWide));
      const llama_sampler_ptr sampler = llama::make_sampler(sequence.request());
      for (int step = 0; step < 12; ++step) {
        Entries entries = entries_of(row);
        if (step == 11) std::swap(entries[99], entries[80'000]);
        const Outcome expected = engine_outcome(sequence, row);
        const Outcome ours = applied(sampler.get(), entries);
        ASSERT_EQ(llama::status_of(sampler.get()) == Status::ok, expected.token != kNoToken);
        if (expected.token == kNoToken) break;
        ASSERT_EQ(ours, expected) << fields << step;
        llama_sampler_accept(sampler.get(), ours.token);
        sequence.accept(ours.token);
      }
    }
  }
}

TEST(Adapter, TakesArraysThatAreCutOrReordered) {
  const Request request = request_of(R"("top_k": 20, "logit_bias": [[7, 9]])");
  const auto check = [&](const Entries& entries) {
    std::vector<float> row(kVocab, -INFINITY);
    for (const llama_token_data& entry : entries) {
      if (entry.id < kVocab) row[entry.id] = entry.logit;
    }
    Sequence sequence(request);
    EXPECT_EQ(applied(llama::make_sampler(request).get(), entries), engine_outcome(sequence, row));
  };
  Entries entries = entries_of(normal_row(kVocab + 50, 3));
  entries.back().logit = 99;  // padding
  check(entries);
  check({entries.begin(), entries.begin() + 100});
  std::swap(entries[7], entries[1500]);
  check(entries);
  std::ranges::reverse(entries);
  check(entries);
  check({entries.begin() + 40, entries.begin() + 60});
}

TEST(Adapter, DrawsAfreshUntilATokenIsAccepted) {
  const llama_sampler_ptr sampler = llama::make_sampler(request_of(R"("top_k": 500)"));
  const std::vector<float> row(kVocab, 0);
  const auto draw_twenty = [&] {
    std::vector<Token> tokens(20);
    for (Token& token : tokens) token = applied(sampler.get(), row).token;
    return tokens;
  };
  const std::vector<Token> first = draw_twenty();
  EXPECT_GT(std::set(first.begin(), first.end()).size(), 15U);
  llama_sampler_accept(sampler.get(), 1);
  llama_sampler_reset(sampler.get());
  EXPECT_EQ(draw_twenty(), first);
}

TEST(Adapter, AClonePartsFromItsOriginal) {
  const llama_sampler_ptr sampler =
      llama::make_sampler(request_of(R"("mirostat": 2, "frequency_penalty": 1)"));
  const std::vector<float> row = normal_row(kVocab, 4);
  const auto generate = [&](llama_sampler* from) {
    std::vector<Outcome> outcomes;
    for (int step = 0; step < 10; ++step) {
      llama_sampler_accept(from, outcomes.emplace_back(applied(from, row)).token);
    }
    return outcomes;
  };
  generate(sampler.get());
  const llama_sampler_ptr clone(llama_sampler_clone(sampler.get()));
  const std::vector<Outcome> original = generate(sampler.get());
  EXPECT_EQ(llama::sequence_of(clone.get()).history().size(), 10U);
  EXPECT_EQ(generate(clone.get()), original);
}

TEST(Adapter, PicksARandomSeedAtTheFirstDraw) {
  expect_a_seed_at_the_first_draw([] { return llama::make_sampler(Request({}, kVocab)); });
}

TEST(Adapter, PromptsOfOneLengthAreIndependent) {
  expect_prompts_of_one_length_to_be_independent(
      [] { return llama::make_sampler(Request({.seed = 1}, kVocab)); });
}

TEST(Adapter, AResetKeepsSiblingsApart) {
  const auto after_a_reset = [](std::uint32_t stream) {
    const llama_sampler_ptr sampler =
        llama::make_sampler(Sequence(Request({.seed = 1}, kVocab), {.stream = stream}));
    llama_sampler_reset(sampler.get());
    return text_of(sampler.get());
  };
  EXPECT_NE(after_a_reset(1), after_a_reset(2));
}

TEST(Adapter, MirostatMeetsItsTargetUnderRejection) {
  for (const char* fields : {R"("mirostat": 1)", R"("mirostat": 2)"}) {
    EXPECT_NEAR(surprise_under_rejection(llama::make_sampler(request_of(fields)).get(), kVocab), 5,
                0.15);
  }
}

TEST(Adapter, AFailedRowStillSelects) {
  const llama_sampler_ptr sampler =
      llama::make_sampler(request_of(R"("temperature": 0, "logit_bias": [[1, false]])"));
  EXPECT_EQ(applied(sampler.get(), std::vector<float>{NAN, 9, 1, 2}).token, 3);
  EXPECT_EQ(llama::status_of(sampler.get()), Status::nan);
  // Token 1 is the one that a grammar would take.
  EXPECT_EQ(applied(sampler.get(), std::vector<float>{-INFINITY, 9, -INFINITY}).token, 1);
  EXPECT_EQ(llama::status_of(sampler.get()), Status::no_candidate);
  llama_sampler_accept(sampler.get(), kVocab);
  EXPECT_EQ(applied(sampler.get(), std::vector<float>{3, 9}).token, 0);
  EXPECT_EQ(llama::status_of(sampler.get()), Status::ok);
}

TEST(Adapter, RefusesOtherSamplersAndBadOptions) {
  const llama_sampler_ptr greedy(llama_sampler_init_greedy());
  EXPECT_THROW(llama::status_of(greedy.get()), Error);
  EXPECT_THROW(llama::make_sampler(request_of(R"("top_k": 1)"), {.sampler = {.simd = "z80"}}),
               Error);
}

}  // namespace
}  // namespace tokendraw::test
