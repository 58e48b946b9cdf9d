// The memory plan equals what is allocated.
#include "tokendraw/plan.h"

#include <gtest/gtest.h>

#include <thread>

#include "memory/heap.h"
#include "support/drafting.h"
#include "tokendraw/tokendraw.h"

namespace tokendraw::test {
namespace {

template <class Work>
std::size_t growth_of(const std::atomic<std::size_t>& counter, const Work& work) {
  const std::size_t before = counter;
  work();
  return counter - before;
}

Workload random_workload(Random& random) {
  return {.role = random.pick({Role::draft, Role::target}),
          .sequences = random.pick({1, 2, 7, 300}),
          .draft_length = random.pick({0, 1, 8}),
          .verification = random.pick({Verification::shared_noise, Verification::block}),
          .set_size = random.pick({1, 37, 256}),
          .context = random.pick({1, 100, 4096})};
}

Request random_request(Random& random) {
  const int n_vocab = random.pick({12, 1000, 50'257});
  return {random_settings(random, n_vocab, 12), n_vocab};
}

TEST(Plan, EqualsWhatTheHostAllocates) {
  // The C++ runtime's own record of a thread with two arguments is no part of a plan.
  const std::size_t a_thread =
      growth_of(all_bytes, [] { std::thread([](void*, int) {}, nullptr, 0).join(); });
  const Sampler finds_the_vector_targets(1);
  for (int seed = 0; seed < 100; ++seed) {
    Random random(seed);
    const Request request = random_request(random);
    Workload workload = random_workload(random);
    const int threads = workload.sampler.threads = random.pick({1, 1, 3});
    const Plan plan = plan_memory(request, workload);
    std::unique_ptr<PlannedSampler> made;
    const auto make = [&] { made = std::make_unique<PlannedSampler>(request, workload); };
    EXPECT_EQ(growth_of(all_bytes, make), plan.host_bytes + (threads - 1) * a_thread) << seed;
    EXPECT_EQ(plan.device_bytes, 0U);
  }
}

TEST(Plan, EqualsWhatTheCApiAllocates) {
  tokendraw_request* request = nullptr;
  ASSERT_EQ(tokendraw_request_new_from_json("{}", 2, 1000, nullptr, &request), TOKENDRAW_OK);
  const tokendraw_workload workload{.struct_size = sizeof(workload), .sequences = 3};
  tokendraw_plan plan{.struct_size = sizeof(plan)};
  ASSERT_EQ(tokendraw_plan_memory(request, &workload, &plan), TOKENDRAW_OK);
  const Sampler finds_the_vector_targets(1);
  tokendraw_planned* made = nullptr;
  EXPECT_EQ(growth_of(all_bytes, [&] { tokendraw_planned_new(request, &workload, &made); }),
            plan.total_bytes);
  tokendraw_planned_free(made);
  tokendraw_request_free(request);
}

TEST(Plan, EqualsWhatADeviceAllocates) {
  std::optional<std::size_t> emulator;
  for (int seed = 0; seed < 100; ++seed) {
    Random random(seed);
    const Request request = random_request(random);
    Workload workload = random_workload(random);
    workload.sampler.backend = Backend::cuda_emulated;
    const Plan plan = plan_memory(request, workload);
    // The slots are filled from one sequence on the host, which is then freed.
    const auto kept = [&](const std::atomic<std::size_t>& counter) {
      return growth_of(counter, [&] { const PlannedSampler made(request, workload); }) -
             growth_of(counter, [&] { const Sequence one(request, {workload.context}); });
    };
    EXPECT_EQ(kept(aligned_bytes), plan.device_bytes) << seed;
    const std::size_t unplanned = kept(all_bytes) - plan.total_bytes();
    if (!emulator) emulator = unplanned;
    EXPECT_EQ(unplanned, *emulator) << seed;
  }
}

TEST(Plan, ADrafterAt262144TokensStaysUnder4MiBOnTheFlattestRow) {
  constexpr int kVocab = 262'144;
  const std::vector<float> flat(kVocab);
  std::vector<Candidate> set(256);
  for (const Settings& settings :
       {Settings{}, Settings{.top_p = 0.999F}, Settings{.typical_p = 0.9F, .tfs_z = 0.95F},
        Settings{.mirostat = 2,
                 .repeat_penalty = 1.1F,
                 .repeat_last_n = -1,
                 .dry_multiplier = 1,
                 .no_repeat_ngram_size = 3}}) {
    const Request request(settings, kVocab);
    const std::size_t bytes = growth_of(all_bytes, [&] {
      PlannedSampler drafter(request, {.role = Role::draft, .draft_length = 16});
      BatchRow row{&drafter.sequence(0), flat};
      drafter.sample({&row, 1});
      row.options.kept = set;
      drafter.propose({&row, 1}, 1);
      EXPECT_EQ(row.sequence->history().size(), 2U);
    });
    EXPECT_LT(bytes, 4U << 20);
  }
}

TEST(Plan, VerifyingAllocatesNothingMore) {
  for (int seed = 0; seed < 200; ++seed) {
    Random random(seed);
    const Case given = random_case(seed, {.max_vocab = 3000, .steps = 0});
    const ToyModel model(random, given.n_vocab);
    const auto mode = random.pick({Verification::shared_noise, Verification::block});
    PlannedSampler target(Request(given.settings, given.n_vocab),
                          {.draft_length = 5, .verification = mode});
    Sampler drafter(given.n_vocab);
    Sequence& sequence = target.sequence(0);
    sequence.accept_prompt(given.prompt);
    ScoredDraft scored(model, sequence, guess(random, drafter, model, sequence, 5, mode),
                       LogProbs::final);
    Draft draft = scored.draft(sequence);
    ASSERT_EQ(growth_of(all_bytes, [&] { target.verify({&draft, 1}); }), 0U) << given.describe();
  }
}

}  // namespace
}  // namespace tokendraw::test
