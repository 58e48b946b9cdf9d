// The draw's statistics. Seeds are fixed.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "support/fit.h"
#include "support/random.h"
#include "tokendraw/tokendraw.hpp"

namespace tokendraw::test {
namespace {

std::vector<int> counts_over_seeds(const Settings& settings, const std::vector<float>& logits,
                                   int draws) {
  const auto n_vocab = static_cast<std::int32_t>(logits.size());
  Sampler sampler(n_vocab);
  Sequence sequence(Request(settings, n_vocab));
  std::vector<int> counts(n_vocab);
  for (int seed = 0; seed < draws; ++seed) {
    sequence.set_seed(seed);
    ++counts.at(sampler.draw(sequence, logits).token);
  }
  return counts;
}

std::vector<double> weights_of(const std::vector<float>& logits, double temperature = 1) {
  std::vector<double> weights;
  weights.reserve(logits.size());
  for (const float logit : logits) weights.push_back(std::exp(logit / temperature));
  return weights;
}

std::vector<float> normal_logits(int n_vocab, double spread) {
  Random random(n_vocab);
  std::vector<float> logits(n_vocab);
  for (float& logit : logits) logit = static_cast<float>(spread * random.normal());
  return logits;
}

TEST(Draw, FitsTheSoftmax) {
  for (const int n_vocab : {5, 64, 65, 1000, 9001}) {
    for (const double spread : {0.0, 2.0}) {
      const std::vector<float> logits = normal_logits(n_vocab, spread);
      const auto counts = counts_over_seeds({.temperature = 0.8}, logits, 60'000);
      EXPECT_LT(std::abs(misfit(counts, weights_of(logits, 0.8))), kBound) << n_vocab;
    }
  }
}

TEST(Draw, TheFitTestSeesATemperatureThatIsThreePercentOff) {
  const std::vector<float> logits = normal_logits(64, 2);
  const auto counts = counts_over_seeds({.temperature = 1.03}, logits, 200'000);
  EXPECT_GT(misfit(counts, weights_of(logits)), kBound);
}

TEST(Draw, FitsWhatTheCutsKeep) {
  const std::vector<float> logits = normal_logits(9001, 1.5);
  for (const Settings& settings :
       {Settings{.temperature = 0.8, .top_k = 40, .top_p = 0.95F, .min_p = 0.05F},
        Settings{.top_p = 0.95F}, Settings{.min_p = 0.01F}, Settings{.typical_p = 0.5F}}) {
    Sequence sequence(Request(settings, 9001));
    std::vector<Candidate> kept(9001);
    kept.resize(Sampler(9001).draw(sequence, logits, {.kept = kept}).n_kept);
    std::vector<double> weights(9001);
    for (const Candidate& candidate : kept) weights[candidate.id] = candidate.probability;
    EXPECT_LT(std::abs(misfit(counts_over_seeds(settings, logits, 15'000), weights)), kBound);
  }
}

// Each tail token has p = 1.25e-9, which 24-bit noise or an f32 running sum would never draw.
TEST(Draw, ReachesTheFarTail) {
  constexpr int kDraws = 200'000;
  std::vector<float> logits(262'145, -20.5F);
  logits[0] = 0;
  const double expected = 3.276e-4 * kDraws;
  const int in_tail = kDraws - counts_over_seeds({}, logits, kDraws)[0];
  EXPECT_NEAR(in_tail, expected, kBound * std::sqrt(expected));
}

TEST(Draw, NeighboursAreIndependent) {
  constexpr int kVocab = 3200;
  const std::vector<float> logits{0, -0.5F, -1, 0.3F, -2, 0.1F};
  Sampler sampler(kVocab);
  Sequence sequence(Request({.seed = 0}, 6));
  Sequence prompted(Request({.seed = 0}, kVocab));
  const std::vector<Token> ids{0, 1, 2, 3, 4, 5};
  const auto after = [&](const std::vector<Token>& prompt) {
    Logits row(logits);
    row.ids = ids.data();
    prompted.follow(prompt);
    return sampler.draw(prompted, row).token;
  };
  // Neighbours differ in one token, and each of the 32 places has its turn.
  const auto edited = [](std::uint32_t i) {
    std::vector<Token> prompt(32, kVocab - 1);
    prompt[i / 2 % 32] = static_cast<Token>(i / 64 * 2 + i % 2);
    return prompt;
  };
  std::vector<Token> order{0, 1, 2, 3, 4, 5, 6, 7, 8};
  const auto permuted = [&] {
    std::ranges::next_permutation(order);
    return order;
  };
  Random random(1);
  std::vector<Token> window = random.tokens(16, kVocab);
  const auto slid = [&] {
    window.erase(window.begin());
    window.push_back(random.below(kVocab));
    return window;
  };
  const auto seeded = [&](std::uint64_t seed, std::uint32_t stream, std::uint32_t attempt) {
    sequence.set_seed(seed, stream);
    return sampler.draw(sequence, logits, {.attempt = attempt}).token;
  };
  const std::pair<const char*, std::function<Token(std::uint32_t)>> walks[] = {
      {"seeds", [&](std::uint32_t i) { return seeded(i, 0, 0); }},
      {"high seed bits", [&](std::uint32_t i) { return seeded(std::uint64_t{i} << 32, 0, 0); }},
      {"streams", [&](std::uint32_t i) { return seeded(7, i, 0); }},
      {"attempts", [&](std::uint32_t i) { return seeded(7, 0, i); }},
      {"prompts that differ in one token", [&](std::uint32_t i) { return after(edited(i)); }},
      {"permutations of one prompt", [&](std::uint32_t) { return after(permuted()); }},
      {"a sliding window", [&](std::uint32_t) { return after(slid()); }},
      {"positions", [&](std::uint32_t) { return sampler.sample(sequence, logits).token; }},
  };
  std::vector<double> pair_weights;
  for (const float first : logits) {
    for (const float second : logits) pair_weights.push_back(std::exp(first + second));
  }
  for (const auto& [name, draw] : walks) {
    std::vector<int> pairs(36);
    for (std::uint32_t i = 0; i < 100'000; i += 2) {
      const Token first = draw(i);
      ++pairs[first * 6 + draw(i + 1)];
    }
    EXPECT_LT(std::abs(misfit(pairs, pair_weights)), kBound) << name;
  }
}

// A coin that shared the race's noise would skew the mixture.
TEST(Draw, XtcTossesItsOwnCoin) {
  const std::vector<float> logits{std::log(0.5F), std::log(0.3F), std::log(0.15F), std::log(0.05F)};
  const auto counts = counts_over_seeds({.xtc_probability = 0.25F}, logits, 60'000);
  const std::vector<double> mixture{0.75 * 0.5, 0.75 * 0.3, 0.75 * 0.15 + 0.25 * 0.75,
                                    0.75 * 0.05 + 0.25 * 0.25};
  EXPECT_LT(misfit(counts, mixture), kBound);
}

// Each stage removes the better of the two best, so the best survivor counts the heads.
TEST(Draw, EachXtcStageTossesACoin) {
  const std::vector<float> logits{std::log(0.5F), std::log(0.31F), std::log(0.19F)};
  const Settings settings{.samplers = {{Stage::xtc, Stage::xtc, Stage::temperature}},
                          .temperature = 0,
                          .xtc_probability = 0.5F,
                          .xtc_threshold = 0.3F};
  EXPECT_LT(misfit(counts_over_seeds(settings, logits, 20'000), {0.25, 0.5, 0.25}), kBound);
}

TEST(Draw, TheNoiseFollowsTheTextHoweverItWasReached) {
  const std::vector<float> logits(50'000);
  const Request request({.seed = 3}, 50'000);
  Sampler sampler(50'000);
  Random random(2);
  Sequence wandering(request);
  for (int round = 0; round < 100; ++round) {
    wandering.accept(random.tokens(random.below(40), 50'000));
    sampler.sample(wandering, logits);
    wandering.roll_back(random.between(0, std::min<int>(20, std::ssize(wandering.history()))));
    Sequence direct(request);
    direct.accept_prompt(wandering.history());
    ASSERT_EQ(sampler.draw(wandering, logits).token, sampler.draw(direct, logits).token);
  }
}

std::vector<Token> text_of(Sequence sequence, Backend backend = Backend::cpu) {
  const std::vector<float> logits(1000);
  Sampler sampler(1000, {.backend = backend});
  for (int step = 0; step < 5; ++step) sampler.sample(sequence, logits);
  return {sequence.history().begin(), sequence.history().end()};
}

TEST(Seeds, CopiesAreIndependentUntilTheSeedIsPicked) {
  const std::function<void(Sequence&)> pickers[] = {
      [](Sequence& sequence) { static_cast<void>(sequence.seed()); },
      [](Sequence& sequence) { Sampler(1000).draw(sequence, std::vector<float>(1000)); },
      [](Sequence& sequence) { sequence.set_seed(5); }};
  for (const auto& pick : pickers) {
    Sequence sequence(Request({}, 1000));
    sequence.accept_prompt(std::vector<Token>{1, 2});
    EXPECT_NE(text_of(sequence), text_of(sequence));
    EXPECT_NE(text_of(sequence, Backend::cuda_emulated), text_of(sequence, Backend::cuda_emulated));
    pick(sequence);
    EXPECT_EQ(text_of(sequence), text_of(sequence, Backend::cuda_emulated));
    sequence.set_seed(0xFFFFFFFF);
    EXPECT_NE(text_of(sequence), text_of(sequence));
  }
}

TEST(Seeds, EachSlotOfADevicePicksItsOwn) {
  const Sequence sequence(Request({}, 1000));
  DeviceSampler device(1000, 2, {.backend = Backend::cuda_emulated});
  device.join(0, sequence);
  device.join(1, sequence);
  EXPECT_NE(device.read(0).seed(), device.read(1).seed());
  EXPECT_EQ(device.read(0).seed(), device.read(0).seed());
}

TEST(Draw, AnUnsetSeedIsRandomAndCanBeReplayed) {
  const std::vector<float> logits(1000);
  Sampler sampler(1000);
  for (const char* json : {"{}", R"({"seed": -1})", R"({"seed": 4294967295})"}) {
    const Request request = Request::from_json(json, 1000);
    Sequence first(request);
    EXPECT_NE(first.seed(), Sequence(request).seed());
    Sequence replay(request, {.seed = first.seed()});
    for (int step = 0; step < 5; ++step) {
      EXPECT_EQ(sampler.sample(first, logits).token, sampler.sample(replay, logits).token);
    }
  }
}

}  // namespace
}  // namespace tokendraw::test
