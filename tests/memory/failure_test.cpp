// Running out of memory is an exception that leaks nothing and changes nothing.
#include <gtest/gtest.h>

#include "memory/heap.h"
#include "support/observation.h"
#include "support/toy_vocabulary.h"
#include "tokendraw/plan.h"

namespace tokendraw::test {
namespace {

// Lets memory run out at each of the work's allocations in turn, and calls `check` after each.
template <class Work, class Check>
void starve(Work work, Check check) {
  for (long granted = 0;; ++granted) {
    first_failure = allocations + granted;
    try {
      work();
      first_failure = kNever;
      EXPECT_GT(granted, 0);
      return;
    } catch (const std::bad_alloc&) {
      first_failure = kNever;
      check();
    }
  }
}

template <class Work>
void expect_clean_failures(Work work) {
  work();  // fills what lasts as long as the program
  const long held = allocations - releases;
  starve(work, [&] { EXPECT_EQ(allocations - releases, held); });
}

TEST(Allocation, AFailureWhileReadingARequestIsAnException) {
  expect_clean_failures([] {
    const Vocabulary vocabulary = toy_vocabulary();
    Request::from_json(R"({"messages": [{"content": ["a long enough text to be allocated"]}],
      "response_format": {"type": "text"}, "extra_body": {"top_k": "3"}, "bad_words": ["a"],
      "logit_bias": [{"token": 1, "bias": null}], "dry_multiplier": 1, "samplers": ["dry"]})",
                       vocabulary.size(), &vocabulary);
  });
  for (const char* refused :
       {R"({"top_k": [[1], 2]})", R"({"top_k": "[1]"})", R"({"n": [[1], })"}) {
    expect_clean_failures([&] {
      try {
        parse_settings(refused);
      } catch (const Error&) {
        return;
      }
      FAIL() << refused;
    });
  }
}

TEST(Allocation, AFailureWhileMakingASamplerIsAnException) {
  const Request request({.top_k = 2, .dry_multiplier = 1}, 100);
  for (const Backend backend : {Backend::cpu, Backend::cuda_emulated}) {
    const SamplerOptions options{.threads = 3, .backend = backend};
    expect_clean_failures([&] { Sampler(100, options); });
    expect_clean_failures([&] { PlannedSampler(request, {.sequences = 2, .sampler = options}); });
  }
}

TEST(Allocation, AFailureToJoinLeavesTheSlotAsItWas) {
  Sequence first(Request({.top_k = 2}, 8));
  first.accept(5);
  const Sequence second(Request({.dry_multiplier = 1, .logit_bias = {{1, 2}}}, 8));
  DeviceSampler device(8, 1, {Backend::cuda_emulated});
  device.join(0, first);
  starve([&] { device.join(0, second); }, [&] { EXPECT_EQ(device.read(0).history().size(), 1U); });
  EXPECT_TRUE(device.read(0).history().empty());
}

TEST(Allocation, AFailureLeavesTheSequenceAsItWas) {
  const Settings settings{.seed = 1, .mirostat = 2, .repeat_penalty = 2, .dry_multiplier = 1};
  const Row row(std::vector<float>(8));
  const std::vector<Token> many(5000, 3);
  Sampler sampler(8);
  Sequence sequence(Request(settings, 8), {.capacity = 6});
  for (int step = 0; step < 6; ++step) sampler.sample(sequence, row.logits());
  const Observation before = observe(sampler, sequence, row, Asked::everything(8));
  const auto unchanged = [&] {
    EXPECT_EQ(sequence.history().size(), 6U);
    EXPECT_EQ(difference(observe(sampler, sequence, row, Asked::everything(8)), before), "");
  };

  const Sequence full = sequence;
  const Sequence empty(sequence.request());
  starve([&] { sequence = empty; }, unchanged);
  sequence = full;
  starve([&] { sampler.sample(sequence, row.logits()); }, unchanged);
  sequence = full;
  starve([&] { sequence.accept(many); }, unchanged);
  EXPECT_EQ(sequence.history().size(), 5006U);
}

}  // namespace
}  // namespace tokendraw::test
