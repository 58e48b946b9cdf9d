// This program replaces operator new, to count allocations and to make them fail.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "support/observation.h"

namespace {

std::atomic<long> allocations{0};
std::atomic<long> failing_allocation{-1};

void* allocate(std::size_t size, std::size_t alignment) {
  void* memory = nullptr;
  if (allocations++ == failing_allocation ||
      posix_memalign(&memory, std::max(alignment, sizeof(void*)), size) != 0) {
    throw std::bad_alloc();
  }
  return memory;
}

// Out of line, or GCC takes the call for a mismatch with new.
[[gnu::noinline]] void release(void* memory) { std::free(memory); }

}  // namespace

void* operator new(std::size_t size) { return allocate(size, alignof(std::max_align_t)); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate(size, static_cast<std::size_t>(alignment));
}
void* operator new[](std::size_t size) { return operator new(size); }
void* operator new[](std::size_t size, std::align_val_t to) { return operator new(size, to); }
void* operator new(std::size_t size, const std::nothrow_t&) noexcept { return std::malloc(size); }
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

TEST(Allocation, AFailureLeavesTheSequenceAsItWas) {
  const Settings settings{.seed = 1, .mirostat = 2, .repeat_penalty = 2, .dry_multiplier = 1};
  const Row row(std::vector<float>(8));
  const std::vector<Token> many(5000, 3);
  Sampler sampler(8);
  Sequence sequence(Request(settings, 8), {.capacity = 6});
  for (int step = 0; step < 6; ++step) sampler.sample(sequence, row.logits());
  const Observation before = observe(sampler, sequence, row, Asked::everything(8));

  int failures = 0;
  for (;; ++failures) {
    failing_allocation = allocations + failures;
    try {
      sequence.accept(many);
      break;
    } catch (const std::bad_alloc&) {
      ASSERT_EQ(sequence.history().size(), 6U);
      ASSERT_EQ(difference(observe(sampler, sequence, row, Asked::everything(8)), before), "");
    }
  }
  failing_allocation = -1;
  EXPECT_GT(failures, 0);
  EXPECT_EQ(sequence.history().size(), 5006U);
}

}  // namespace
}  // namespace tokendraw::test
