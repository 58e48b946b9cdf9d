// The back-end suite, and sequences that stay on the device, against the CPU.
#include <cstring>

#include "cuda/backend.h"
#include "suite/backend_suite.h"

namespace tokendraw::test {
namespace {

INSTANTIATE_TEST_SUITE_P(Cuda, BackendSuite,
                         testing::Values(Target{"device", {.backend = kBackend}, kEffort}),
                         name_of_target);

template <class T>
bool same_bits(const T* a, const T* b, int count) {
  return std::memcmp(a, b, sizeof(T) * count) ==
         0;  // NOLINT(bugprone-suspicious-memory-comparison)
}

// Sequences with their own requests, on the device and on the CPU.
class Twins {
 public:
  Twins(std::uint64_t seed, int n_vocab, int n_rows, int blocks_per_row)
      : random_(seed),
        n_vocab_(n_vocab),
        n_rows_(n_rows),
        device_(n_vocab, n_rows, {kBackend, blocks_per_row}),
        cpu_(n_vocab),
        scratch_(device_.scratch_bytes(n_rows)) {
    for (int slot = 0; slot < n_rows; ++slot) {
      sequences_.push_back(fresh_sequence());
      device_.join(slot, sequences_.back());
    }
  }

  // One of the things that happen between steps.
  void disturb() {
    const int slot = random_.below(n_rows_);
    Sequence& sequence = sequences_[slot];
    const int choice = random_.below(3);
    if (choice == 0) {
      sequence = fresh_sequence();
      device_.join(slot, sequence);
    } else if (choice == 1) {
      const int count = random_.below(std::min<std::size_t>(sequence.history().size(), 12) + 1);
      sequence.roll_back(count);
      device_.roll_back(slot, count);
    } else {
      const std::vector<Token> tokens = random_.tokens(n_rows_, kAlphabet);
      for (int i = 0; i < n_rows_; ++i) sequences_[i].accept(tokens[i]);
      device_.accept(DeviceArray<Token>(tokens).data(), nullptr, n_rows_);
    }
  }

  void step() {
    constexpr int kTop = 3;
    const int stride = n_vocab_ + random_.pick({0, 1, 8});
    const int words = (n_vocab_ + 31) / 32;
    std::vector<float> logits(static_cast<std::size_t>(stride) * n_rows_, kNaN);
    std::vector<std::uint32_t> masks(static_cast<std::size_t>(words) * n_rows_, ~0U);
    std::vector<std::int32_t> slots(n_rows_);
    for (int i = 0; i < n_rows_; ++i) {
      const Row row = random_row(random_, n_vocab_, kAlphabet);
      std::ranges::copy(row.values(), logits.begin() + std::ptrdiff_t{stride} * i);
      std::copy_n(row.mask.begin(), row.mask.empty() ? 0 : words,
                  masks.begin() + std::ptrdiff_t{words} * i);
      slots[i] = i;
    }
    random_.shuffle(slots);
    const LogProbs logprobs = random_.pick({LogProbs::none, LogProbs::raw, LogProbs::final});
    const bool wants_top = logprobs != LogProbs::none;

    const DeviceArray<float> rows(logits);
    const DeviceArray<std::uint32_t> bits(masks);
    const DeviceArray<std::int32_t> order(slots);
    const DeviceArray<Draw> draws(n_rows_);
    const DeviceArray<Candidate> tops(static_cast<std::size_t>(kTop) * n_rows_);
    device_.step({.logits = rows.data(),
                  .n_rows = n_rows_,
                  .row_stride = stride,
                  .slots = order.data(),
                  .masks = bits.data(),
                  .logprobs = logprobs,
                  .draws = draws.data(),
                  .top = wants_top ? tops.data() : nullptr,
                  .top_size = kTop,
                  .scratch = scratch_.data(),
                  .scratch_bytes = scratch_.size()});
    const std::vector<Draw> actual = draws.read();
    const std::vector<Candidate> actual_top = tops.read();

    for (std::size_t i = 0; i < slots.size(); ++i) {
      std::vector<Candidate> top(wants_top ? kTop : 0);
      const Draw expected = cpu_.sample(
          sequences_[slots[i]], std::span<const float>(logits).subspan(i * stride, n_vocab_),
          {.mask = std::span(masks).subspan(i * words, words), .logprobs = logprobs, .top = top});
      ASSERT_TRUE(same_bits(&actual[i], &expected, 1))
          << "row " << i << ": token " << actual[i].token << " for " << expected.token;
      ASSERT_TRUE(expected.n_top == 0 ||
                  same_bits(&actual_top[i * kTop], top.data(), expected.n_top))
          << "row " << i;
    }
  }

  void expect_same_histories() {
    for (int slot = 0; slot < n_rows_; ++slot) {
      EXPECT_TRUE(std::ranges::equal(device_.read(slot).history(), sequences_[slot].history()));
    }
  }

 private:
  static constexpr int kAlphabet = 6;

  Sequence fresh_sequence() {
    Sequence sequence(Request(random_settings(random_, n_vocab_, kAlphabet), n_vocab_),
                      {.capacity = 800, .seed = random_.bits()});
    sequence.accept_prompt(
        random_history(random_, random_.pick({0, 9, 700}), kAlphabet, random_.chance(0.5)));
    return sequence;
  }

  Random random_;
  int n_vocab_;
  int n_rows_;
  DeviceSampler device_;
  Sampler cpu_;
  DeviceArray<std::byte> scratch_;
  std::vector<Sequence> sequences_;
};

TEST(DeviceSampler, SequencesAdvanceThereAsTheyDoOnTheCpu) {
  for (int seed = 0; seed < 4 + scaled(50 * kEffort); ++seed) {
    SCOPED_TRACE(seed);
    const int splits[] = {0, 1, 2, 3, 8};
    Twins twins(seed, seed % 3 == 0 ? 9001 : 640, 4, splits[seed % 5]);
    for (int step = 0; step < 16 && !HasFailure(); ++step) {
      twins.step();
      if (step % 2 == 1) twins.disturb();
    }
    twins.expect_same_histories();
  }
}

TEST(DeviceSampler, TakesMoreRowsThanItRunsAtOnce) {
  Twins twins(1, 70, 300, 0);
  twins.step();
  twins.expect_same_histories();
}

// Ties overflow the list, and the vocabulary is more groups than a pass lists at a time.
TEST(DeviceSampler, CutsHugeFlatRowsExactly) {
  constexpr int kVocab = 270'001;
  std::vector<float> row(kVocab);
  for (int id = 0; id < kVocab; ++id)
    row[id] = static_cast<float>(id % 3 + (id >= 269'000 ? 1 : 0));
  Sampler device(kVocab, {.backend = kBackend});
  Sampler cpu(kVocab);
  for (const Settings& settings :
       {Settings{.top_k = 600}, Settings{.top_k = 100'000}, Settings{.top_p = 0.8F}}) {
    Sequence sequence(Request(settings, kVocab), {.seed = 3});
    const Asked asked{.kept = 4, .logprobs = LogProbs::final};
    EXPECT_EQ(difference(observe(device, sequence, Row(row), asked),
                         observe(cpu, sequence, Row(row), asked)),
              "");
  }
}

TEST(DeviceSampler, ABadRowFailsAlone) {
  constexpr int kVocab = 4;
  DeviceSampler device(kVocab, 5, {kBackend});
  const Request greedy({.temperature = 0}, kVocab);
  for (const int slot : {0, 1, 2, 4})
    device.join(slot, Sequence(greedy, {.capacity = slot == 2 ? 1 : 8}));
  device.leave(4);
  std::vector<float> logits;
  for (int row = 0; row < 6; ++row) logits.insert(logits.end(), {0, row == 1 ? kNaN : 1, 2, 0});
  const DeviceArray<float> rows(logits);
  const DeviceArray<Draw> draws(6);
  const DeviceArray<std::byte> scratch(device.scratch_bytes(6));
  const DeviceStep step{.logits = rows.data(),
                        .n_rows = 6,
                        .draws = draws.data(),
                        .scratch = scratch.data(),
                        .scratch_bytes = scratch.size()};
  device.step(step);
  device.step(step);
  std::vector<Status> statuses;
  for (const Draw& draw : draws.read()) statuses.push_back(draw.status);
  using enum Status;
  EXPECT_EQ(statuses, (std::vector{ok, nan, history_full, no_sequence, no_sequence, no_sequence}));
  EXPECT_EQ(device.read(0).history().size(), 2U);
  EXPECT_EQ(device.read(1).history().size(), 0U);
  EXPECT_EQ(device.read(2).history().size(), 1U);
}

TEST(DeviceSampler, RefusesBadArguments) {
  DeviceSampler device(100, 2, {kBackend});
  const DeviceArray<float> row(100);
  const DeviceArray<std::byte> scratch(device.scratch_bytes(1));
  EXPECT_THROW(device.join(2, Sequence(Request({}, 100))), Error);
  EXPECT_THROW(device.join(0, Sequence(Request({}, 99))), Error);
  EXPECT_THROW(device.roll_back(0, 1), Error);
  EXPECT_THROW(device.step({.logits = row.data(),
                            .n_rows = 1,
                            .scratch = scratch.data(),
                            .scratch_bytes = scratch.size() - 1}),
               Error);
  EXPECT_THROW(device.step({.logits = row.data(),
                            .n_rows = 1,
                            .row_stride = 99,
                            .scratch = scratch.data(),
                            .scratch_bytes = scratch.size()}),
               Error);
  EXPECT_THROW(DeviceSampler(100, 1, {kBackend, 17}), Error);
}

}  // namespace
}  // namespace tokendraw::test
