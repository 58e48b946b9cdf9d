// One Batch on the CPU and one on the device: the same calls give the same results and errors.
#include <gtest/gtest.h>

#include <cstring>
#include <functional>

#include "cuda/backend.h"
#include "support/random_case.h"
#include "tokendraw/speculate.h"

namespace tokendraw::test {
namespace {

constexpr int kVocab = 200;
constexpr int kRows = 5;
constexpr int kSize = 4;

// A step's arrays. With the emulator or the CPU they are all in host memory.
template <template <class> class Array>
struct Arrays {
  Array<float> logits;
  Array<std::uint32_t> masks;
  Array<RowOptions> options;
  Array<Draw> draws{std::vector<Draw>(kRows)};
  Array<Candidate> top{std::vector<Candidate>(std::size_t{kRows} * kSize)};
  Array<Candidate> kept{std::vector<Candidate>(std::size_t{kRows} * kSize)};
  Array<float> processed{std::vector<float>(std::size_t{kRows} * kVocab, 7)};

  BatchStep step(int mask_words) {
    return {.logits = logits.data(),
            .n_rows = kRows,
            .masks = masks.data(),
            .mask_stride = 8,
            .draws = draws.data(),
            .top = top.data(),
            .top_size = kSize,
            .kept = kept.data(),
            .kept_size = kSize,
            .processed = processed.data(),
            .mask_words = mask_words,
            .row_options = options.data()};
  }
};

template <class T>
using HostArray = std::vector<T>;

template <class T>
bool same_bits(const std::vector<T>& a, const std::vector<T>& b) {
  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison)
  return std::memcmp(a.data(), b.data(), sizeof(T) * a.size()) == 0;
}

TEST(Batch, EachRowHasItsOwnOptionsAndAShortMaskBansTheRest) {
  for (int seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Batch host(kVocab, kRows, {.threads = seed % 3});
    Batch device(kVocab, kRows, {.backend = kBackend});
    std::vector<Sequence> singles;
    std::vector<RowOptions> options;
    for (int slot = 0; slot < kRows; ++slot) {
      Settings settings = seed % 2 == 0 ? random_settings(random, kVocab, 6) : Settings{.top_k = 9};
      settings.n_probs = random.below(kSize);
      settings.post_sampling_probs = random.chance(0.5);
      singles.emplace_back(Request(settings, kVocab), SequenceOptions{.seed = random.bits()});
      host.join(slot, singles.back());
      device.join(slot, singles.back());
      options.push_back({.attempt = static_cast<std::uint32_t>(random.below(3)),
                         .top = random.between(-1, kSize + 1),
                         .kept = random.pick({0, 0, 2, 99}),
                         .logprobs = random.pick({LogProbs::none, LogProbs::none, LogProbs::final,
                                                  LogProbs::requested}),
                         .processed = random.chance(0.2)});
    }
    std::vector<float> logits(std::size_t{kRows} * kVocab);
    for (float& logit : logits) logit = random.real(-3, 3);
    std::vector<std::uint32_t> masks(std::size_t{kRows} * 8);
    for (std::uint32_t& word : masks) word = static_cast<std::uint32_t>(random.bits());
    const int mask_words = random.pick({1, 3, 6, 7});

    Arrays<HostArray> ours{logits, masks, options};
    host.step(ours.step(mask_words));
    Arrays<DeviceArray> theirs{DeviceArray(logits), DeviceArray(masks), DeviceArray(options)};
    const DeviceArray<std::byte> scratch(device.scratch_bytes(kRows));
    BatchStep step = theirs.step(mask_words);
    step.scratch = scratch.data();
    step.scratch_bytes = scratch.size();
    device.step(step);
    EXPECT_TRUE(same_bits(ours.draws, theirs.draws.read()));
    EXPECT_TRUE(same_bits(ours.top, theirs.top.read()));
    EXPECT_TRUE(same_bits(ours.kept, theirs.kept.read()));
    EXPECT_TRUE(same_bits(ours.processed, theirs.processed.read()));

    for (std::size_t row = 0; row < kRows; ++row) {
      std::vector<std::uint32_t> padded(7);
      std::copy_n(&masks[row * 8], mask_words, padded.begin());
      const RowOptions& own = options[row];
      const Draw expected =
          Sampler(kVocab).draw(singles[row], std::span<const float>(&logits[row * kVocab], kVocab),
                               {.mask = padded, .attempt = own.attempt});
      const Draw& draw = ours.draws[row];
      EXPECT_EQ(draw.token, expected.token);
      EXPECT_EQ(ours.processed[row * kVocab] != 7, own.processed);
      if (draw.status != Status::ok) continue;
      EXPECT_EQ(draw.n_kept > 0, own.kept > 0);
      const int most = own.top < 0 ? singles[row].request().settings().n_probs.value_or(0)
                                   : std::min(own.top, kSize);
      EXPECT_LE(draw.n_top, most);
      EXPECT_EQ(draw.n_top > 0, most > 0 && own.logprobs != LogProbs::none);
    }
  }
}

TEST(Batch, GivesTheSameErrorsOnEveryBackEnd) {
  const Sequence sequence(Request({}, kVocab));
  const float row[kVocab] = {};
  const std::uint32_t a_word_a_token[kVocab] = {};
  const std::function<void(Batch&)> calls[] = {
      [&](Batch& batch) { batch.join(2, sequence); },
      [&](Batch& batch) { batch.join(0, Sequence(Request({}, kVocab + 1))); },
      [&](Batch& batch) { batch.roll_back(1, 1); },
      [&](Batch& batch) { batch.roll_back(0, -1); },
      [&](Batch& batch) { static_cast<void>(batch.read(1)); },
      [&](Batch& batch) { batch.accept(nullptr, nullptr, 1); },
      [&](Batch& batch) { batch.step({.n_rows = 1}); },
      [&](Batch& batch) { batch.step({.logits = row, .n_rows = 1, .row_stride = 1}); },
      [&](Batch& batch) {
        batch.step({.logits = row, .n_rows = 1, .masks = a_word_a_token, .mask_stride = kVocab});
      },
      [&](Batch& batch) { propose(batch, {.logits = row, .n_rows = 1}, 0); },
      [&](Batch& batch) { verify(batch, {.n_sequences = 1, .draft_length = 1, .logits = row}); },
  };
  const auto error_of = [&](Backend backend, const auto& call) -> std::string {
    Batch batch(kVocab, 2, {.backend = backend});
    batch.join(0, sequence);
    try {
      call(batch);
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  };
  for (const auto& call : calls) {
    EXPECT_NE(error_of(Backend::cpu, call), "");
    EXPECT_EQ(error_of(Backend::cpu, call), error_of(kBackend, call));
  }
}

TEST(Batch, MovesBetweenBackEndsWithWhatItsSequencesLearnt) {
  Sequence single(Request({.seed = 1, .mirostat = 2, .mirostat_eta = 1}, kVocab));
  Batch batch(kVocab, 2);
  batch.join(1, single);
  Random random(1);
  for (int step = 0; step < 8; ++step) {
    std::vector<float> logits(kVocab);
    for (float& logit : logits) logit = random.real(-5, 5);
    Sampler sampler(kVocab);
    const Token token = sampler.draw(batch.sequence(1), logits).token;
    EXPECT_EQ(token, sampler.sample(single, logits).token);
    batch.move_to(kBackend);
    batch.accept(DeviceArray<Token>(std::vector<Token>{0, token}).data(), nullptr, 2);
    batch.move_to(Backend::cpu);
  }
  EXPECT_FALSE(batch.holds(0));
}

}  // namespace
}  // namespace tokendraw::test
