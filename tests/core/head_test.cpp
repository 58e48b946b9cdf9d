#include <gmock/gmock.h>

#include <bit>
#include <filesystem>
#include <fstream>
#include <thread>

#include "suite/backend_suite.h"
#include "support/head_case.h"
#include "tokendraw/plan.h"

namespace tokendraw::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

const Settings kUsual{.seed = 1, .temperature = 0.8, .top_k = 40, .top_p = 0.95F, .min_p = 0.05F};

RandomHead any_head(Random& random) {
  return {random, random.pick({1, 63, 700, 3001, 6000}), random.pick({5, 32, 41, 64, 100})};
}

std::vector<float> logits_of(const Head& head, const std::vector<float>& states) {
  std::vector<float> logits(states.size() / head.layer().width * head.layer().n_vocab);
  head.logits(states, logits);
  return logits;
}

std::vector<float> bounds_of(const Head& head, const std::vector<float>& state) {
  std::vector<float> bounds(head.layer().n_vocab);
  head.bounds(state, bounds);
  return bounds;
}

bool is_same(float a, float b) {
  return std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b) ||
         (std::isnan(a) && std::isnan(b));
}

TEST(Head, LogitsAreRightAndTheSameOnEveryTarget) {
  for (int seed = 0; seed < scaled(30); ++seed) {
    Random random(seed);
    const RandomHead given = any_head(random);
    const std::int32_t width = given.layer().width;
    std::vector<float> states;
    for (int i = random.between(1, 11); i > 0; --i)
      std::ranges::copy(given.any_state(random), back_inserter(states));
    const std::vector<float> logits = logits_of(Head(given.layer()), states);
    for (Token id = 0; id < given.layer().n_vocab; ++id) {
      const auto [expected, size] = given.true_logit(std::span(states).first(width), id);
      if (!(size < 1e37)) continue;
      ASSERT_NEAR(logits[id], expected, 2e-6 * size + 1e-40) << seed;
    }
    for (const std::string_view simd : simd_targets()) {
      const Head head(given.layer(), {.threads = 2, .simd = std::string(simd)});
      ASSERT_TRUE(std::ranges::equal(logits_of(head, states), logits, is_same)) << simd << seed;
    }
  }
}

TEST(Head, EveryBoundHolds) {
  int n_finite = 0;
  for (int seed = 0; seed < scaled(60); ++seed) {
    Random random(seed);
    // A wide one needs more than one sum of 16 bits.
    const RandomHead given = seed == 50 ? RandomHead(random, 1200, 1100, true) : any_head(random);
    const std::string simd(simd_targets()[seed % simd_targets().size()]);
    const Head head(given.layer(), given.options({.simd = simd}));
    for (int i = 0; i < 12; ++i) {
      const std::vector<float> state = given.any_state(random);
      const std::vector<float> bounds = bounds_of(head, state);
      const std::vector<float> logits = logits_of(head, state);
      for (std::size_t id = 0; id < logits.size(); ++id) {
        if (!(bounds[id] >= logits[id] || bounds[id] == kInf))
          FAIL() << seed << ": " << bounds[id] << " for " << logits[id];
        n_finite += bounds[id] < kInf ? 1 : 0;
      }
    }
  }
  EXPECT_GT(n_finite, scaled(60) * 1000);
}

// A code's error is longest in one direction, in which its bound is nearly reached.
TEST(Head, BoundsHoldWhereAStateIsChosenAgainstThem) {
  Random random(1);
  const RandomHead given(random, 64, 48, true);
  const Head head(given.layer(), given.options());
  for (Token id = 0; id < 4; ++id) {
    const auto room = [&](const std::vector<float>& state) {
      return bounds_of(head, state)[id] - logits_of(head, state)[id];
    };
    std::vector<float> state = given.usual_state(random);
    const float usual = room(state);
    float least = usual;
    for (int i = 0; i < 4000; ++i) {
      std::vector<float> tried = state;
      tried[i % 48] += random.real(-0.5, 0.5);
      if (const float found = room(tried); found < least)
        std::tie(state, least) = std::pair(tried, found);
    }
    EXPECT_GE(least, 0);
    EXPECT_LT(least, usual / 3);
  }
}

TEST(Head, StepsAreThoseOfTheDenseLogits) {
  std::int64_t n_spared = 0;
  for (int seed = 0; seed < scaled(60); ++seed) {
    Random random(seed);
    const RandomHead given = any_head(random);
    const std::int32_t n_vocab = given.layer().n_vocab;
    const std::string simd(simd_targets()[seed % simd_targets().size()]);
    const Head head(given.layer(), given.options({.threads = 1 + seed % 2, .simd = simd}));
    const Head dense(given.layer());
    Sampler sampler(n_vocab, {.simd = simd});
    for (int i = 0; i < 25; ++i) {
      const Case request =
          case_for_head(random, random.chance(0.8) ? n_vocab : random.between(1, n_vocab));
      Sequence ours = request.start();
      Sequence theirs = request.start();
      for (const Asked& asked :
           {Asked{}, Asked{}, Asked{}, Asked::at_random(random, request.n_vocab),
            Asked::everything(request.n_vocab)}) {
        const std::vector<float> state = given.any_state(random);
        const Row row = dense_row(random, dense, state);
        const std::int64_t before = head.info().exact_logits;
        Observation seen(asked, request.n_vocab);
        seen.draw = sampler.draw(ours, head(state), seen.options(row));
        n_spared += head.info().exact_logits - before < n_vocab / 2 ? 1 : 0;
        ASSERT_EQ(difference(seen, observe(sampler, theirs, row, asked)), "")
            << "head " << seed << ", " << request.describe();
        if (seen.draw.status != Status::ok) continue;
        ours.accept(seen.draw.token);
        theirs.accept(seen.draw.token);
      }
    }
  }
  EXPECT_GT(n_spared, scaled(60) * 10);
}

TEST(Head, EachCutAndTheRaceUseTheBounds) {
  Random random(1);
  const RandomHead given(random, 20000, 64, true);
  Sampler sampler(20000);
  const Head head(given.layer(), given.options());
  const Settings masked{.temperature = 0.5, .repeat_penalty = 1.3F, .logit_bias = {{7, 5}}};
  for (Settings settings :
       {kUsual, Settings{.top_k = 40}, Settings{.min_p = 0.05F}, Settings{.temperature = 0.5},
        Settings{.dialect = Dialect::vllm, .temperature = 0.3, .top_p = 0.9F}, masked}) {
    settings.seed = 1;
    Sequence sequence(Request(settings, 20000));
    EXPECT_TRUE(can_screen(sequence.request()));
    const std::int64_t before = head.info().exact_logits;
    for (int i = 0; i < 50; ++i) sampler.sample(sequence, head(given.usual_state(random)));
    EXPECT_LT(head.info().exact_logits - before, 50 * 20000 / 10);
  }
  EXPECT_FALSE(can_screen(Request({.top_k = 40, .top_n_sigma = 1}, 20000)));
}

TEST(Head, BatchesAndVerificationEqualTheDenseOnes) {
  for (int seed = 0; seed < scaled(16); ++seed) {
    Random random(seed);
    const RandomHead given(random, 2000, 48);
    const Head head(given.layer(), given.options());
    const Verification mode = seed % 2 == 0 ? Verification::block : Verification::shared_noise;
    constexpr int kRows = 11;
    std::vector<float> states;
    for (int i = 0; i < kRows; ++i)
      std::ranges::copy(given.any_state(random), back_inserter(states));
    const std::vector<float> logits = logits_of(head, states);
    Batch ours(2000, kRows, {.threads = 2});
    Batch theirs(2000, kRows);
    for (int slot = 0; slot < kRows; ++slot) {
      const Sequence start = case_for_head(random, 2000).start();
      ours.join(slot, start);
      theirs.join(slot, start);
    }
    std::vector<Draw> actual(kRows);
    std::vector<Draw> expected(kRows);
    ours.step({.logits = states.data(), .n_rows = kRows, .draws = actual.data(), .head = &head});
    theirs.step({.logits = logits.data(), .n_rows = kRows, .draws = expected.data()});
    ASSERT_EQ(difference(actual, expected), "") << seed;

    // Each draft token is the one that the dense row gives, so that the rounds are long.
    Sampler sampler(2000);
    Sequence drafter = theirs.read(0);
    std::vector<Token> tokens;
    for (int i = 0; i + 1 < kRows; ++i)
      tokens.push_back(
          std::max(sampler.sample(drafter, std::span(logits).subspan(i * 2000)).token, 0));
    verify(sampler, {.sequence = &ours.sequence(0), .tokens = tokens, .logits = head(states)},
           mode);
    verify(sampler, {.sequence = &theirs.sequence(0), .tokens = tokens, .logits = logits}, mode);
    ASSERT_TRUE(std::ranges::equal(ours.sequence(0).history(), theirs.sequence(0).history()))
        << seed;
  }
}

TEST(Head, ItLearnsFromItsFirstStepsOnAnyThread) {
  Random random(1);
  const RandomHead given(random, 3000, 48, true);
  const Head head(given.layer());
  const Head dense(given.layer());
  EXPECT_EQ(head.info().bits, 0);
  const auto run = [&](int seed) {
    Random own(seed);
    Sampler sampler(3000);
    Sequence sequence(Request(kUsual, 3000));
    for (int i = 0; i < 200; ++i) {
      const std::vector<float> state = given.usual_state(own);
      const Token expected = sampler.draw(sequence, logits_of(dense, state)).token;
      EXPECT_EQ(sampler.sample(sequence, head(state)).token, expected);
    }
  };
  std::thread other(run, 2);
  run(3);
  other.join();
  EXPECT_GT(head.info().bits, 0);
  EXPECT_LT(head.info().exact_logits, 300 * 3000);
}

TEST(Head, ARiskIsKeptAndGivesTighterBounds) {
  Random random(1);
  const RandomHead given(random, 2000, 200, true);
  const Head certain(given.layer(), given.options());
  const Head risky(given.layer(), given.options({.risk = 0.5}));
  EXPECT_LT(risky.info().expected_share, certain.info().expected_share);
  int n_missed = 0;
  for (int i = 0; i < 400; ++i) {
    const std::vector<float> state = given.usual_state(random);
    n_missed +=
        std::ranges::equal(bounds_of(risky, state), logits_of(risky, state), std::greater_equal())
            ? 0
            : 1;
  }
  EXPECT_LT(n_missed, 200);
}

TEST(Head, ADrafterAgreesWithTheDenseRowOnASmallerScreen) {
  Random random(1);
  const RandomHead given(random, 8000, 96, true);
  const Head drafter(given.layer(), given.options({.draft = true}));
  EXPECT_LT(drafter.info().screen_bytes, Head(given.layer(), given.options()).info().screen_bytes);
  Sampler sampler(8000);
  Sequence sequence(Request(kUsual, 8000));
  int n_same = 0;
  for (int i = 0; i < 300; ++i) {
    const std::vector<float> state = given.usual_state(random);
    const Token drafted = sampler.draw(sequence, drafter(state)).token;
    n_same += sampler.sample(sequence, logits_of(drafter, state)).token == drafted ? 1 : 0;
  }
  EXPECT_GE(n_same, 294);
}

class HeadCache : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(folder); }
  [[nodiscard]] fs::path only_file() const { return fs::directory_iterator(folder)->path(); }

  fs::path folder = fs::path(testing::TempDir()) / ("screens-" + std::to_string(getpid()));
};

TEST_F(HeadCache, AStaleOrDamagedFileIsRebuilt) {
  Random random(1);
  RandomHead given(random, 100, 32, true);
  const std::vector<float> state = given.usual_state(random);
  const HeadOptions options = given.options({.cache = folder.string()});
  const std::vector<float> bounds = bounds_of(Head(given.layer(), options), state);
  const auto is_loaded = [&] {
    const Head head(given.layer(), options);
    EXPECT_EQ(bounds_of(head, state), bounds);
    return head.info().from_cache;
  };
  EXPECT_TRUE(is_loaded());
  const auto size = static_cast<int>(fs::file_size(only_file()));
  for (int at = 0; at < size; at += at < 16 ? 1 : 53) {
    std::fstream file(only_file(), std::ios::in | std::ios::out | std::ios::binary);
    const int byte = file.seekg(at).get();
    file.seekp(at).put(static_cast<char>(byte ^ (1 << at % 8))).flush();
    ASSERT_FALSE(is_loaded()) << at;
  }
  fs::resize_file(only_file(), size - 1);
  EXPECT_FALSE(is_loaded());
  EXPECT_TRUE(is_loaded());

  // Another layer's file is refused even under this one's name.
  const fs::path old = only_file();
  given.bias.assign(100, 1);
  EXPECT_FALSE(Head(given.layer(), options).info().from_cache);
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.path() != old) fs::copy_file(old, entry.path(), fs::copy_options::overwrite_existing);
  }
  EXPECT_FALSE(Head(given.layer(), options).info().from_cache);
}

TEST(Head, TheStoredScreenOfVersion1StillOpens) {
  std::vector<float> weights(70 * 32);
  for (std::size_t i = 0; i < weights.size(); ++i)
    weights[i] = static_cast<float>(i * i % 101) / 64 - 0.75F;
  const Head head({weights.data(), 70, 32},
                  {.cache = TOKENDRAW_SOURCE_DIR "/tests/data/screens-v1"});
  ASSERT_TRUE(head.info().from_cache);
  const std::vector<float> state(weights.begin() + 5, weights.begin() + 37);
  EXPECT_TRUE(std::ranges::equal(
      bounds_of(head, state), logits_of(head, state),
      [](float bound, float logit) { return bound >= logit && bound < logit + 2; }));
}

TEST(Head, ThePlanCountsIt) {
  Random random(1);
  const RandomHead given(random, 500, 32, true);
  const Head head(given.layer(), given.options());
  const Request request(kUsual, 500);
  EXPECT_GT(head.info().host_bytes, head.info().screen_bytes);
  EXPECT_EQ(plan_memory(request, {.head = &head}).host_bytes,
            plan_memory(request, {}).host_bytes + head.info().host_bytes);
}

TEST(Head, BadArgumentsAreNamed) {
  const std::vector<float> weights(40 * 8);
  const OutputLayer layer{weights.data(), 40, 8};
  const auto names = [](const char* name) { return ThrowsMessage<Error>(HasSubstr(name)); };
  EXPECT_THAT([&] { Head({weights.data(), 40, kMaxWidth + 1}); }, names("width"));
  EXPECT_THAT([&] { Head({.weights = weights.data(), .n_vocab = 40, .width = 8, .scale = 0}); },
              names("scale"));
  EXPECT_THAT([&] { Head(layer, {.risk = 1}); }, names("risk"));
  EXPECT_THAT([&] { Head(layer, {.calibration = [] { return std::vector<float>(9); }}); },
              names("calibration"));
  const Head head(layer);
  Sampler sampler(41);
  Sequence sequence(Request({}, 40));
  Sequence wider(Request({}, 41));
  EXPECT_THAT([&] { sampler.draw(sequence, head(std::vector<float>(7))); }, names("hidden"));
  EXPECT_THAT([&] { sampler.draw(wider, head(std::vector<float>(8))); }, names("head"));
}

}  // namespace
}  // namespace tokendraw::test
