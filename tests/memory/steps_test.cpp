// Steps allocate nothing, and requests leave nothing behind.
#include <gtest/gtest.h>

#include "memory/heap.h"
#include "support/observation.h"
#include "support/toy_vocabulary.h"

namespace tokendraw::test {
namespace {

TEST(Memory, AHugeRequestTakesAFewTimesItsSize) {
  const std::pair<const char*, const char*> lists[] = {
      {"messages", R"({"role":"user","content":"a"})"},
      {"prompt", "1"},
      {"bad_words", "[1]"},
      {"bad_words", R"("a")"},
      {"logit_bias", "[1,2]"},
      {"allowed_token_ids", "1"}};
  for (const auto& [field, item] : lists) {
    std::string json = std::string("{\"") + field + "\":[" + item;
    while (json.size() < 16'000'000) json.append(",").append(item);
    json += "]}";
    const std::size_t before = all_bytes;
    try {
      Request::from_json(json, 9);
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find("more than"), std::string::npos) << error.what();
    }
    // This counts every allocation, so it is above the peak.
    EXPECT_LT(all_bytes - before, 5 * json.size()) << field;
  }
}

TEST(Allocation, TheCountSeesTheLibrary) {
  const long before = allocations;
  const Sampler sampler(1000);
  EXPECT_GT(allocations, before);
}

TEST(Allocation, AStepMakesNone) {
  Sampler sampler(20'000);
  for (int seed = 0; seed < 400; ++seed) {
    const Case given = random_case(seed, {.max_vocab = 20'000});
    Random random(seed);
    Sequence sequence = given.start();
    for (const Row& row : given.rows) {
      Observation seen(Asked::at_random(random, given.n_vocab), given.n_vocab);
      const long before = allocations;
      const Draw draw = sampler.sample(sequence, row.logits(), seen.options(row));
      if (draw.status == Status::ok && random.chance(0.3)) sequence.roll_back(1);
      const long made = allocations - before;
      ASSERT_EQ(made, 0) << given.describe();
    }
  }
}

TEST(Allocation, AThreadedBatchMakesNoneUpToItsCapacity) {
  const Request request({.top_k = 5, .repeat_penalty = 1.1F, .dry_multiplier = 0.8F}, 5000);
  std::vector<Sequence> sequences(8, Sequence(request, {.capacity = 300}));
  const std::vector<float> logits(5000);
  std::vector<BatchRow> rows;
  rows.reserve(sequences.size());
  for (Sequence& sequence : sequences) rows.push_back({&sequence, logits});
  Sampler sampler(5000, {.threads = 2});
  const long before = allocations;
  for (int step = 0; step < 300; ++step) sampler.sample(rows);
  EXPECT_EQ(allocations - before, 0);
  EXPECT_EQ(sequences.back().history().size(), 300U);
}

TEST(Allocation, AMillionStepsKeepMemoryFlat) {
  constexpr int kSteps = 1'000'000;
  const Settings settings{.top_k = 8,
                          .mirostat = 2,
                          .repeat_penalty = 1.1F,
                          .dry_multiplier = 0.8F,
                          .dry_penalty_last_n = 64};
  const std::vector<float> logits(16);
  Sampler sampler(16);
  Sequence sequence(Request(settings, 16), {.capacity = kSteps});
  const long before = allocations;
  for (int step = 0; step < kSteps; ++step) sampler.sample(sequence, logits);
  EXPECT_EQ(allocations - before, 0);
  EXPECT_EQ(std::ssize(sequence.history()), kSteps);
}

TEST(Allocation, RequestsThatComeAndGoLeaveNothing) {
  const Vocabulary vocabulary = toy_vocabulary();
  Sampler sampler(vocabulary.size());
  const auto held_after = [&](int first) {
    for (int i = first; i < first + 100; ++i) {
      const Settings settings{.dry_multiplier = 1,
                              .dry_sequence_breakers = {{std::to_string(i) + ":"}}};
      Sequence sequence(Request(settings, vocabulary.size(), &vocabulary), {.capacity = 0});
      sampler.sample(sequence, std::vector<float>(vocabulary.size()));
    }
    return allocations - releases;
  };
  const long held = held_after(100);
  EXPECT_EQ(held_after(200), held);
}

}  // namespace
}  // namespace tokendraw::test
