// A head on the device beside the dense logits on the CPU.
#include <algorithm>
#include <bit>

#include "cuda/backend.h"
#include "suite/backend_suite.h"
#include "support/head_case.h"
#include "tokendraw/speculate.h"

namespace tokendraw::test {
namespace {

constexpr int kHeadRows = 3;
constexpr int kKept = 50;

// A random layer on both sides.
struct TwinHeads {
  TwinHeads(Random& random, std::int32_t n_vocab, const HeadOptions& options = {},
            bool has_screen = true)
      : given(random, n_vocab, random.pick({32, 45}), options.draft),
        host(given.layer(), given.options(options)),
        weights(n_vocab * host.layer().row_bytes),
        bias(given.bias),
        device(on_device(), has_screen ? given.options(options) : options) {}

  OutputLayer on_device() {
    OutputLayer layer = given.layer();
    device_copy(weights.data(), layer.weights, weights.size());
    layer.weights = weights.data();
    layer.bias = layer.bias != nullptr ? bias.data() : nullptr;
    layer.backend = kBackend;
    return layer;
  }

  std::vector<float> states(Random& random, int count) const {
    std::vector<float> all;
    for (int i = 0; i < count; ++i) std::ranges::copy(given.any_state(random), back_inserter(all));
    return all;
  }

  [[nodiscard]] std::vector<float> logits(const std::vector<float>& states) const {
    std::vector<float> all(states.size() / host.layer().width * host.layer().n_vocab);
    host.logits(states, all);
    return all;
  }

  RandomHead given;
  Head host;
  DeviceArray<std::byte> weights;
  DeviceArray<float> bias;
  Head device;
};

struct Batches {
  Batches(Random& random, const TwinHeads& twins, std::int32_t n_vocab)
      : host(n_vocab, kHeadRows),
        device(n_vocab, kHeadRows, {.backend = kBackend}),
        scratch(verify_scratch_bytes(n_vocab, kHeadRows) + twins.device.scratch_bytes(kHeadRows)) {
    for (int slot = 0; slot < kHeadRows; ++slot) {
      const Sequence start = case_for_head(random, n_vocab).start();
      host.join(slot, start);
      device.join(slot, start);
    }
  }

  Batch host;
  Batch device;
  DeviceArray<std::byte> scratch;
};

std::vector<std::uint32_t> random_masks(Random& random, int count, std::int32_t n_vocab) {
  std::vector<std::uint32_t> masks(random.chance(0.3) ? count * ((n_vocab + 31) / 32) : 0);
  for (std::uint32_t& word : masks) word = random.bits();
  return masks;
}

TEST(DeviceHead, LogitsAreTheCpus) {
  for (int seed = 0; seed < scaled(20 * kEffort); ++seed) {
    Random random(seed);
    const TwinHeads twins(random, 130, {}, /*has_screen=*/false);
    const std::vector<float> states = twins.states(random, kHeadRows);
    const DeviceArray<float> on_device(states);
    const DeviceArray<float> logits(kHeadRows * 130);
    twins.device.logits({on_device.data(), states.size(), DType::f32},
                        {logits.data(), logits.size()});
    EXPECT_TRUE(std::ranges::equal(logits.read(), twins.logits(states), [](float a, float b) {
      return std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b) ||
             (std::isnan(a) && std::isnan(b));
    })) << seed;
  }
}

TEST(DeviceHead, StepsAreThoseOfTheDenseLogits) {
  for (int seed = 0; seed < scaled(24); ++seed) {
    Random random(seed);
    const std::int32_t n_vocab = random.pick({70, 900, 1500});
    const TwinHeads twins(random, n_vocab, {}, /*has_screen=*/seed % 8 != 7);
    Batches batches(random, twins, n_vocab);
    for (const int n_kept : {0, 0, kKept}) {
      const std::vector<float> states = twins.states(random, kHeadRows);
      const std::vector<float> logits = twins.logits(states);
      const std::vector<std::uint32_t> masks = random_masks(random, kHeadRows, n_vocab);
      std::vector<Draw> draws(kHeadRows);
      std::vector<Candidate> kept(kHeadRows * kKept);
      const DeviceArray<float> device_states(states);
      const DeviceArray<std::uint32_t> device_masks(masks);
      const DeviceArray<Draw> device_draws(draws);
      const DeviceArray<Candidate> device_kept(kept);
      batches.host.step({.logits = logits.data(),
                         .n_rows = kHeadRows,
                         .masks = masks.empty() ? nullptr : masks.data(),
                         .draws = draws.data(),
                         .kept = kept.data(),
                         .kept_size = n_kept});
      batches.device.step({.logits = device_states.data(),
                           .n_rows = kHeadRows,
                           .masks = masks.empty() ? nullptr : device_masks.data(),
                           .draws = device_draws.data(),
                           .kept = device_kept.data(),
                           .kept_size = n_kept,
                           .scratch = batches.scratch.data(),
                           .scratch_bytes = batches.scratch.size(),
                           .head = &twins.device});
      ASSERT_EQ(difference(device_draws.read(), draws), "") << seed;
      ASSERT_EQ(difference(device_kept.read(), kept), "") << seed;
    }
  }
}

TEST(DeviceHead, VerificationIsThatOfTheDenseLogits) {
  constexpr std::int32_t kVocabulary = 400;
  for (int seed = 0; seed < scaled(4); ++seed) {
    Random random(seed);
    const TwinHeads twins(random, kVocabulary);
    Batches batches(random, twins, kVocabulary);
    const std::vector<float> states = twins.states(random, 2 * kHeadRows);
    const std::vector<float> logits = twins.logits(states);
    const std::vector<std::uint32_t> masks = random_masks(random, 2 * kHeadRows, kVocabulary);
    std::vector<Token> drafts(kHeadRows);
    batches.host.step({.logits = logits.data(),
                       .n_rows = kHeadRows,
                       .row_stride = 2 * kVocabulary,
                       .accept = false,
                       .tokens = drafts.data()});
    for (Token& token : drafts) token = std::max(token, 0);
    std::vector<Token> tokens(2 * kHeadRows);
    const DeviceArray<float> device_states(states);
    const DeviceArray<std::uint32_t> device_masks(masks);
    const DeviceArray<Token> device_drafts(drafts);
    const DeviceArray<Token> device_tokens(tokens);
    const Verification mode = seed % 2 == 0 ? Verification::block : Verification::shared_noise;
    verify(batches.host,
           {.n_sequences = kHeadRows,
            .draft_length = 1,
            .tokens = drafts.data(),
            .logits = logits.data(),
            .masks = masks.empty() ? nullptr : masks.data(),
            .new_tokens = tokens.data()},
           mode);
    verify(batches.device,
           {.n_sequences = kHeadRows,
            .draft_length = 1,
            .tokens = device_drafts.data(),
            .logits = device_states.data(),
            .masks = masks.empty() ? nullptr : device_masks.data(),
            .new_tokens = device_tokens.data(),
            .scratch = batches.scratch.data(),
            .scratch_bytes = batches.scratch.size(),
            .head = &twins.device},
           mode);
    EXPECT_EQ(device_tokens.read(), tokens) << seed;
  }
}

// A drafter's row shows the screen itself: it has the estimates of all but its best tokens.
TEST(DeviceHead, ADraftersRowIsTheCpus) {
  constexpr std::int32_t kVocabulary = 1000;
  Random random(1);
  const TwinHeads twins(random, kVocabulary, {.draft = true});
  Sequence sequence(Request({.seed = 1}, kVocabulary));
  Batch batch(kVocabulary, 1, {.backend = kBackend});
  batch.join(0, sequence);
  const std::vector<float> state = twins.given.usual_state(random);
  std::vector<float> expected(kVocabulary);
  Sampler(kVocabulary).draw(sequence, twins.host(state), {.processed = expected});
  const DeviceArray<float> on_device(state);
  const DeviceArray<float> processed(kVocabulary);
  const DeviceArray<std::byte> scratch(batch.scratch_bytes(1) + twins.device.scratch_bytes(1));
  batch.step({.logits = on_device.data(),
              .n_rows = 1,
              .processed = processed.data(),
              .scratch = scratch.data(),
              .scratch_bytes = scratch.size(),
              .head = &twins.device});
  EXPECT_EQ(processed.read(), expected);
  EXPECT_NE(expected, twins.logits(state));
}

}  // namespace
}  // namespace tokendraw::test
