// Many threads, far rows, and input at and past the limits.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <thread>

#include "support/observation.h"
#include "support/toy_vocabulary.h"
#include "tokendraw/speculate.h"

namespace tokendraw::test {
namespace {

using Tokens = std::vector<Token>;

TEST(Threads, ShareARequestAndAVocabulary) {
  constexpr int kThreads = 16;
  const auto text_of = [](const Request& shared, const Vocabulary& vocabulary, int stream) {
    // More lists of breakers than a vocabulary remembers, so that its cache turns over.
    for (int i = 0; i < 8; ++i) {
      const std::string breaker(1 + stream * 8 + i, 'a');
      const Request own({.dry_multiplier = 1, .dry_sequence_breakers = {{breaker}}},
                        vocabulary.size(), &vocabulary);
    }
    Sampler sampler(shared.n_vocab(), {.threads = 1 + stream % 3});
    std::vector<Sequence> pair(2, Sequence(shared, {.capacity = 8}));
    Random random(stream);
    for (int step = 0; step < 200; ++step) {
      const Row row = random_row(random, shared.n_vocab(), shared.n_vocab());
      pair[1] = pair[0];
      pair[1].set_seed(step);
      std::vector<BatchRow> rows{{&pair[0], row.logits()}, {&pair[1], row.logits()}};
      sampler.sample(rows);
    }
    return Tokens(pair[1].history().begin(), pair[1].history().end());
  };
  const Vocabulary vocabulary = toy_vocabulary();
  const Request request(
      {.seed = 1, .top_p = 0.99F, .mirostat = 2, .repeat_penalty = 1.2F, .dry_multiplier = 0.8F},
      vocabulary.size(), &vocabulary);

  std::vector<Tokens> texts(kThreads);
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&, i] { texts[i] = text_of(request, vocabulary, i); });
  }
  for (std::thread& thread : threads) thread.join();
  for (int i = 0; i < kThreads; ++i) EXPECT_EQ(texts[i], text_of(request, vocabulary, i));
  EXPECT_NE(texts[0], texts[1]);
}

// Three rows, the last past 2^31 elements, in pages that cost nothing until they are written. Each
// has one clear winner.
class FarRows : public testing::Test {
 protected:
  static constexpr std::int32_t kVocab = 3000;
  static constexpr std::int64_t kStride = (std::int64_t{1} << 30) + 5;
  static constexpr std::size_t kBytes = 3 * kStride * sizeof(float);

  void SetUp() override {
    void* pages = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ASSERT_NE(pages, MAP_FAILED);
    logits = static_cast<float*>(pages);
    for (int row = 0; row < 3; ++row) logits[row * kStride + winners[row]] = 90;
  }

  void TearDown() override { munmap(logits, kBytes); }

  float* logits = nullptr;
  const Tokens winners{7, 2999, 1234};
  Sequence sequence{Request({.top_k = 40}, kVocab)};
};

TEST_F(FarRows, AreSampledInABatch) {
  std::vector<Sequence> sequences(3, sequence);
  std::vector<BatchRow> rows(3);
  for (int i = 0; i < 3; ++i) rows[i] = {&sequences[i], {logits + i * kStride, kVocab, DType::f32}};
  Sampler(kVocab, {.threads = 2}).sample(rows);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(rows[i].result.token, winners[i]);
}

TEST_F(FarRows, AreVerified) {
  Sampler sampler(kVocab);
  verify(sampler, {.sequence = &sequence,
                   .tokens = std::span(winners).first(2),
                   .logits = {logits, kBytes / sizeof(float), DType::f32},
                   .row_stride = kStride});
  EXPECT_THAT(sequence.history(), testing::ElementsAreArray(winners));
}

TEST_F(FarRows, AreReadAndWrittenByTheCudaKernels) {
  DeviceSampler device(kVocab, 3, {Backend::cuda_emulated});
  for (int slot = 0; slot < 3; ++slot) device.join(slot, sequence);
  std::vector<std::byte> scratch(device.scratch_bytes(3));
  Tokens tokens(3);
  float* processed = logits + kVocab;
  device.step({.logits = logits,
               .n_rows = 3,
               .row_stride = kStride,
               .tokens = tokens.data(),
               .processed = processed,
               .processed_stride = kStride,
               .scratch = scratch.data(),
               .scratch_bytes = scratch.size()});
  EXPECT_EQ(tokens, winners);
  EXPECT_EQ(processed[2 * kStride + winners[2]], 90);
}

TEST(Limits, TheLargestVocabularyAndHistoryWork) {
  Sampler sampler(kMaxVocabulary);
  std::vector<float> logits(kMaxVocabulary);
  logits.back() = 100;
  Sequence sequence(Request({.top_p = 0.9F, .repeat_penalty = 1.1F}, kMaxVocabulary));
  sequence.accept_prompt(Tokens(kMaxHistory - 1, kMaxVocabulary - 1));
  EXPECT_EQ(sampler.sample(sequence, logits).token, kMaxVocabulary - 1);

  const auto names_the_limit = testing::ThrowsMessage<Error>(testing::HasSubstr("16777216"));
  EXPECT_THAT([&] { sampler.sample(sequence, logits); }, names_the_limit);
  EXPECT_THAT([&] { sequence.accept(0); }, names_the_limit);
  EXPECT_THAT([&] { Sequence(sequence.request(), {.capacity = kMaxHistory + 1}); },
              names_the_limit);
  EXPECT_EQ(std::ssize(sequence.history()), kMaxHistory);
  EXPECT_THROW(Sampler(kMaxVocabulary + 1), Error);
}

}  // namespace
}  // namespace tokendraw::test
