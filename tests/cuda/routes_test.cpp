// Requests that the planner gives a route of their own, on rows that it must sometimes give up on.
#include <algorithm>
#include <numeric>

#include "cuda/backend.h"
#include "suite/backend_suite.h"

namespace tokendraw::test {
namespace {

Settings usual_settings(Random& random) {
  Settings settings{.seed = random.bits() >> 33,
                    .temperature = random.pick({1.0, 0.8, 3.0, 0.0, 1e-40})};
  settings.top_k = random.pick({0, 0, 0, 0, 1, 2, 40, 63, 64, 65, 256});
  settings.top_p = random.pick({1.F, 0.F, 0.5F, 0.95F});
  settings.min_p = random.pick({0.F, 0.F, 0.F, 1e-3F, 0.05F, 0.6F, 1.F});
  settings.min_keep = random.pick({0, 0, 0, 0, 3, 70});
  if (random.chance(0.5)) {
    settings.repeat_penalty = random.pick({1.F, 0.8F, 1.1F, 1.4F, 5.F});
    settings.frequency_penalty = random.pick({0.F, 0.F, 0.3F, -0.1F});
    settings.repeat_last_n = random.pick({-1, 20});
    settings.dry_multiplier = random.pick({0.F, 0.8F, 4.F});
    settings.dry_allowed_length = random.between(0, 3);
    settings.dry_rule = random.pick({DryRule::llama_cpp, DryRule::mlxcel});
    if (random.chance(0.5)) settings.dry_breaker_ids = {{2}, {0, 1}};
    if (random.chance(0.2)) settings.logit_bias = {{1, 2.F}};
  }
  settings.no_repeat_ngram_size = random.pick({0, 0, 0, 1, 2, 3});
  std::vector order{Stage::top_k, Stage::top_p, Stage::min_p, Stage::temperature};
  if (random.chance(0.5)) random.shuffle(order);
  std::vector edits{Stage::penalties, Stage::dry};
  random.shuffle(edits);
  order.insert(order.begin(), edits.begin(), edits.end());
  settings.samplers = order;
  return settings;
}

TEST(Routes, EachChainTakesItsOwn) {
  struct Chain {
    const char* json;
    Route cpu;
    Route gpu;
  };
  using enum Route;
  constexpr Chain kChains[] = {
      {R"({"temperature": 0})", candidates, candidates},
      {R"({"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8})", candidates,
       candidates},
      {R"({"top_k": 40, "logit_bias": [[1, 2]], "presence_penalty": -1})", candidates, candidates},
      {R"({"min_p": 0.1})", candidates, candidates},
      {R"({"top_k": 40, "repeat_penalty": 1.2, "repeat_last_n": -1})", late_edits, late_edits},
      {R"({"min_p": 0.1, "dry_multiplier": 1, "presence_penalty": 1, "repeat_last_n": -1})",
       late_edits, late_edits},
      {R"({"top_k": 100, "xtc_probability": 1, "presence_penalty": 1, "repeat_last_n": -1})",
       late_edits, late_edits},
      {R"({"top_k": 40, "dry_multiplier": 1})", late_edits, late_edits},
      {R"({"temperature": 0.8})", race, race},
      {R"({"top_p": 0.9, "repeat_penalty": 1.2})", race, race},
      {R"({"typical_p": 0.9})", general, general},
      {R"({"top_k": 40, "no_repeat_ngram_size": 2})", candidates, late_edits},
      {R"({"top_a": 0.5})", candidates, candidates},
  };
  constexpr int kVocab = 20'001;
  Random random(1);
  std::vector<float> logits(kVocab);
  for (float& logit : logits) logit = static_cast<float>(3 * random.normal());
  const std::vector<Token> prompt = random.tokens(2000, kVocab);
  Sampler device(kVocab, {.backend = kBackend});
  Sampler cpu(kVocab);
  for (const Chain& chain : kChains) {
    Sequence sequence(Request::from_json(chain.json, kVocab), {.seed = 1});
    sequence.accept_prompt(prompt);
    int n_taken = 0;
    for (int step = 0; step < 24; ++step) {
      const Token token = device.draw(sequence, logits).token;
      // One launch in four of the emulator plays a GPU with too little shared memory for late
      // edits or the race. It then edits the row before it lists the candidates.
      const Route taken = sequence.last_route();
      const bool lists = chain.gpu == late_edits || chain.gpu == candidates;
      EXPECT_TRUE(taken == chain.gpu || taken == (lists ? candidates : general)) << chain.json;
      n_taken += taken == chain.gpu ? 1 : 0;
      EXPECT_EQ(cpu.sample(sequence, logits).token, token) << chain.json;
      EXPECT_EQ(sequence.last_route(), chain.cpu) << chain.json;
    }
    EXPECT_GE(n_taken, kBackend == Backend::cuda ? 24 : 10) << chain.json;
  }
}

TEST(Routes, DrawsTheCpusToken) {
  constexpr int kWidest = 140'032;
  Sampler device(kWidest, {.backend = kBackend});
  Sampler cpu(kWidest);
  for (int seed = 0; seed < scaled(2000 * kEffort) && !HasFailure(); ++seed) {
    Random random(seed);
    const int n_vocab = seed % 40 == 0 ? kWidest : random.pick({3, 64, 1000, 8192, 20'001});
    const int alphabet = std::min(n_vocab, random.pick({6, 6, 300}));
    const Row row = random_row(random, n_vocab, alphabet);
    Sequence sequence(Request(usual_settings(random), n_vocab));
    sequence.accept_prompt(
        random_history(random, random.pick({0, 9, 700}), alphabet, random.chance(0.3)));
    for (const Asked& asked :
         {Asked{}, Asked{.logprobs = LogProbs::raw, .top = 3}, Asked{}, Asked{.kept = 9}}) {
      const Observation expected = observe(cpu, sequence, row, asked);
      EXPECT_EQ(difference(observe(device, sequence, row, asked), expected), "") << "seed " << seed;
      sequence.accept(std::max(expected.draw.token, 0));
    }
  }
}

// Rows that are wide enough for histograms, long sorts and shared passes, with and without edits.
TEST(Routes, WidePassesGiveTheCpusResults) {
  constexpr const char* kCuts[] = {R"("top_k": 300)",
                                   R"("top_k": 1024)",
                                   R"("top_k": 5000)",
                                   R"("top_p": 0.97)",
                                   R"("typical_p": 0.6, "min_keep": 300)",
                                   R"("typical_p": 0.95)",
                                   R"("tfs_z": 0.9)",
                                   R"("tfs_z": 0.9999)",
                                   R"("top_n_sigma": 2)",
                                   R"("eta_cutoff": 0.001)",
                                   R"("p_less": true)",
                                   R"("mirostat": 2)",
                                   R"("adaptive_target": 0.3)",
                                   R"("smoothing_factor": 0.3, "xtc_probability": 1)",
                                   R"("dynatemp_range": 0.5, "top_p": 0.9)"};
  constexpr int kWidest = 24'001;
  Sampler device(kWidest, {.backend = kBackend});
  Sampler cpu(kWidest);
  for (int seed = 0; seed < scaled(1500 * kEffort) && !HasFailure(); ++seed) {
    Random random(seed);
    const int n_vocab = random.pick({2000, 9984, kWidest});
    const Row row = random_row(random, n_vocab, 300);
    const std::string json = std::string("{") + kCuts[seed % std::size(kCuts)] +
                             (random.chance(0.3) ? R"(, "repeat_penalty": 1.3})" : "}");
    Sequence sequence(Request::from_json(json, n_vocab), {.seed = seed});
    sequence.accept_prompt(random.tokens(50, 300));
    const Asked asked = Asked::at_random(random, n_vocab);
    EXPECT_EQ(difference(observe(device, sequence, row, asked), observe(cpu, sequence, row, asked)),
              "")
        << "seed " << seed << ": " << json;
  }
}

// A flat row of bf16 has many copies of each logit, and a cut past the best 1,024 tokens.
TEST(Routes, TailFreeCutsAmongCopies) {
  constexpr int kVocab = 6000;
  Sampler device(kVocab, {.backend = kBackend});
  Sampler cpu(kVocab);
  Random random(1);
  std::vector<float> values(kVocab);
  for (float& value : values) value = static_cast<float>(3 + random.normal());
  const Row row(values, {.type = DType::bf16});
  for (const float z : {0.95F, 0.96F, 0.97F, 0.98F, 0.99F, 0.995F}) {
    Sequence sequence(Request({.seed = 1, .tfs_z = z}, kVocab));
    const Observation expected = observe(cpu, sequence, row, {.kept = 1});
    EXPECT_GT(expected.draw.n_kept, 1024);
    EXPECT_EQ(difference(observe(device, sequence, row, {.kept = 1}), expected), "") << z;
  }
}

// The history is the row's best tokens, so the edits push the whole first list of candidates below
// its bound, and often the next.
TEST(Routes, FindsAHeadThatPenaltiesHaveSunk) {
  constexpr int kVocab = 16'384;
  Sampler device(kVocab, {.backend = kBackend});
  Sampler cpu(kVocab);
  for (int seed = 0; seed < 10 + scaled(400 * kEffort) && !HasFailure(); ++seed) {
    Random random(seed);
    std::vector<float> values(kVocab);
    for (float& value : values) value = static_cast<float>(2 * random.normal());
    std::vector<Token> best(kVocab);
    std::iota(best.begin(), best.end(), 0);
    std::ranges::stable_sort(best, std::greater(), [&](Token id) { return values[id]; });
    best.resize(random.pick({60, 200, 700, 3000}));

    Settings settings{.seed = seed, .temperature = 3};
    settings.top_k = random.pick({0, 1, 50});
    settings.min_p = settings.top_k == 0 ? 0.5F : 0;
    settings.presence_penalty = random.pick({1.F, 20.F});
    settings.repeat_last_n = -1;
    settings.dry_multiplier = random.pick({0.F, 1.F});
    settings.dry_allowed_length = 0;
    Sequence sequence(Request(settings, kVocab));
    sequence.accept_prompt(best);
    const Row row(values, {.type = random.pick({DType::f32, DType::bf16})});
    EXPECT_EQ(difference(observe(device, sequence, row, {}), observe(cpu, sequence, row, {})), "")
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace tokendraw::test
