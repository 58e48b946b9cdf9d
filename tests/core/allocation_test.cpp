// This program replaces operator new, to count allocations and to make them fail.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <new>
#include <thread>

#include "support/drafting.h"
#include "support/observation.h"
#include "support/toy_vocabulary.h"
#include "tokendraw/plan.h"
#include "tokendraw/tokendraw.h"

namespace {

constexpr long kNever = std::numeric_limits<long>::max();

std::atomic<long> allocations{0};
std::atomic<std::size_t> all_bytes{0};
std::atomic<std::size_t> aligned_bytes{0};  // the emulated device's memory is among these
std::atomic<long> releases{0};
std::atomic<long> first_failure{kNever};

void* allocate(std::size_t size, std::size_t alignment) {
  void* memory = nullptr;
  if (allocations >= first_failure ||
      posix_memalign(&memory, std::max(alignment, sizeof(void*)), size) != 0) {
    throw std::bad_alloc();
  }
  all_bytes += size;
  if (alignment > alignof(std::max_align_t)) aligned_bytes += size;
  ++allocations;
  return memory;
}

// Out of line, or GCC takes the call for a mismatch with new.
[[gnu::noinline]] void release(void* memory) {
  releases += memory != nullptr ? 1 : 0;
  std::free(memory);
}

}  // namespace

void* operator new(std::size_t size) { return allocate(size, alignof(std::max_align_t)); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate(size, static_cast<std::size_t>(alignment));
}
void* operator new[](std::size_t size) { return operator new(size); }
void* operator new[](std::size_t size, std::align_val_t to) { return operator new(size, to); }
void* operator new(std::size_t size, const std::nothrow_t&) noexcept try {
  return operator new(size);
} catch (const std::bad_alloc&) {
  return nullptr;
}
void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { release(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { release(memory); }
void operator delete[](void* memory) noexcept { release(memory); }
void operator delete[](void* memory, std::size_t) noexcept { release(memory); }
void operator delete[](void* memory, std::align_val_t) noexcept { release(memory); }
void operator delete[](void* memory, std::size_t, std::align_val_t) noexcept { release(memory); }

namespace tokendraw::test {
namespace {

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
