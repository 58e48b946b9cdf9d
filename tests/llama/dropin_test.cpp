// llama.cpp's sampler API under `tokendraw exec`, which must start this program.
#include <gtest/gtest.h>
#include <llama-cpp.h>

#include <algorithm>
#include <string>

#include "device/device.h"
#include "llama/arrays.h"
#include "llama/chains.h"
#include "llama_compat.h"

namespace tokendraw::test {
namespace {

constexpr std::int32_t kVocab = 2000;

bool is_ours(const llama_sampler* sampler) {
  return std::string(llama_sampler_name(sampler)).find("tokendraw:") != std::string::npos;
}

// A user's own stage: it removes the best candidate, and reverses the rest.
llama_sampler* without_best() {
  static llama_sampler_i interface{.name = [](const llama_sampler*) { return "without-best"; },
                                   .apply =
                                       [](llama_sampler*, llama_token_data_array* array) {
                                         std::ranges::sort(std::span(array->data, array->size), {},
                                                           &llama_token_data::logit);
                                         --array->size;
                                         array->sorted = false;
                                       }};
  return llama_sampler_init(&interface, nullptr);
}

const llama_logit_bias kBias[] = {{3, 12}, {4, 11}, {4, -2}, {9, -INFINITY}, {kVocab + 9, 50}};

// Stages that repeat, floors that differ, a late bias, nesting, and values that mean "off".
#define CHAINS(make)                                                                             \
  {                                                                                              \
      chain_of({make(top_k)(40), make(top_p)(0.9F, 5), make(temp)(0.7F), make(dist)(1)}),        \
      chain_of(                                                                                  \
          {make(temp)(2), make(top_k)(50), make(temp)(2), make(top_p)(0.5F, 0), make(dist)(1)}), \
      chain_of({make(top_p)(0.1F, 30), make(min_p)(0.9F, 7), make(dist)(1)}),                    \
      chain_of({make(logit_bias)(kVocab, 4, kBias), make(top_k)(9),                              \
                make(logit_bias)(kVocab, 1, kBias), make(dist)(1)}),                             \
      chain_of({make(top_k)(10), without_best(), make(min_p)(0.2F, 2), make(dist)(1)}),          \
      chain_of({chain_of({make(top_k)(30), make(typical)(0.8F, 0)}).release(),                   \
                make(top_n_sigma)(2), make(xtc)(1, 0.1F, 0, 1), make(dist)(1)}),                 \
      chain_of({make(top_k)(-1), make(top_p)(1.5F, 0), make(min_p)(-1, 0), make(top_k)(20),      \
                make(xtc)(1, 0.7F, 0, 1), make(temp_ext)(1, 0.5F, 2), make(dist)(1)}),           \
      chain_of({make(min_p)(3, 4), make(temp)(0.5F), make(adaptive_p)(0.3F, 5, 1)}),             \
  }

TEST(DropIn, EveryChainKeepsItsMeaning) {
  const llama_sampler_ptr ours[] = CHAINS(OURS);
  const llama_sampler_ptr theirs[] = CHAINS(STOCK);
  ASSERT_TRUE(is_ours(llama_sampler_chain_get(ours[0].get(), 0)));
  ASSERT_FALSE(is_ours(llama_sampler_chain_get(theirs[0].get(), 0)));
  for (std::size_t i = 0; i < std::size(ours); ++i) {
    const llama_sampler_ptr clone(llama_sampler_clone(ours[i].get()));
    for (unsigned seed = 0; seed < 5; ++seed) {
      const std::vector<float> row = normal_row(kVocab, seed);
      const Outcome outcome = applied(ours[i].get(), row);
      EXPECT_LT(distance(outcome, applied(theirs[i].get(), row)), 1e-5) << "chain " << i;
      EXPECT_TRUE(outcome.kept.contains(outcome.token));
      EXPECT_EQ(applied(clone.get(), row), outcome);
    }
  }
}

TEST(DropIn, DrawsTheEnginesTokensAndClonesWhatItLearnt) {
  Sequence sequence(Request({.seed = 8, .mirostat = 2, .repeat_penalty = 1.5F}, kVocab));
  llama_sampler_ptr chain = chain_of(
      {llama::init_penalties(kVocab, 64, 1.5F, 0, 0), llama_sampler_init_mirostat_v2(8, 5, 0.1F)});
  const std::vector<float> row = normal_row(kVocab, 1);
  for (int step = 0; step < 30; ++step) {
    const Outcome outcome = applied(chain.get(), row);
    ASSERT_EQ(outcome, engine_outcome(sequence, row)) << step;
    llama_sampler_accept(chain.get(), outcome.token);
    sequence.accept(outcome.token);
    if (step % 7 == 0) chain.reset(llama_sampler_clone(chain.get()));
  }
}

TEST(DropIn, AMemberOnItsOwnDoesItsOwnStep) {
  const llama_sampler_ptr chain = chain_of(
      {llama_sampler_init_top_k(9), llama_sampler_init_min_p(1, 3), llama_sampler_init_dist(1)});
  const std::vector<float> row = normal_row(kVocab, 1);
  EXPECT_EQ(applied(llama_sampler_chain_get(chain.get(), 0), row).kept.size(), 9U);
  EXPECT_EQ(applied(chain.get(), row).kept.size(), 3U);
  const llama_sampler_ptr removed(llama_sampler_chain_remove(chain.get(), 1));
  EXPECT_EQ(applied(chain.get(), row).kept.size(), 9U);
  EXPECT_EQ(applied(removed.get(), row).kept.size(), 3U);
  EXPECT_EQ(applied(removed.get(), row).token, kNoToken);
}

TEST(DropIn, PenaltiesCountTheTokensThatTheyWereGiven) {
  const llama_sampler_ptr chain = chain_of({llama::init_penalties(3, 64, 1, 0, 9)});
  llama_sampler* penalties = llama_sampler_chain_get(chain.get(), 0);
  const std::vector<float> row{3, 2, 1};
  llama_sampler_accept(chain.get(), 0);
  llama_sampler_chain_add(chain.get(), llama_sampler_init_greedy());
  EXPECT_EQ(applied(chain.get(), row).token, 1);
  llama_sampler_accept(penalties, 1);
  EXPECT_EQ(applied(chain.get(), row).token, 2);
  llama_sampler_reset(penalties);
  for (const Token token : {2, 1}) llama_sampler_accept(penalties, token);
  EXPECT_EQ(applied(chain.get(), row).token, 0);
}

TEST(DropIn, AChainGoesOnPastTheLongestHistory) {
  const llama_sampler_ptr chain = chain_of({llama_sampler_init_dist(1)});
  const std::vector<float> row(kVocab, 0);
  const auto token_after = [&](std::int32_t more) {
    for (std::int32_t i = 0; i < more; ++i) llama_sampler_accept(chain.get(), 0);
    return applied(chain.get(), row);
  };
  const Outcome first = token_after(kMaxHistory / 2 + 1);
  const Outcome at_the_same_length = token_after(kMaxHistory / 2);
  EXPECT_EQ(at_the_same_length.kept, first.kept);
  EXPECT_NE(at_the_same_length.token, first.token);
}

TEST(DropIn, ARandomSeedCanBeReadBackAndReplayed) {
  const llama_sampler_ptr chain = chain_of({llama_sampler_init_dist(LLAMA_DEFAULT_SEED)});
  const std::uint32_t seed = llama_sampler_get_seed(chain.get());
  const llama_sampler_ptr replay(llama_sampler_init_dist(seed));
  const std::vector<float> row(kVocab, 0);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(applied(chain.get(), row), applied(replay.get(), row));
  llama_sampler_reset(chain.get());
  EXPECT_NE(llama_sampler_get_seed(chain.get()), seed);
}

TEST(DropIn, AValueThatWeRefuseGetsLlamaCppsOwnSampler) {
  const llama_sampler_ptr penalties(llama::init_penalties(kVocab, 8, -1, 0, 0));
  const llama_sampler_ptr bias(llama_sampler_init_logit_bias(kVocab, 5, kBias));
  const llama_sampler_ptr mirostat(llama_sampler_init_mirostat(kVocab, 1, 5, 0.1F, 10));
  for (const llama_sampler* sampler : {penalties.get(), bias.get(), mirostat.get()}) {
    EXPECT_FALSE(is_ours(sampler));
    EXPECT_FALSE(is_ours(llama_sampler_ptr(llama_sampler_clone(sampler)).get()));
  }
}

TEST(DropIn, ChainsGoIntoAGraph) {
  // The drop-in learns the width of a row from a model.
  llama::log_only_problems();
  llama_model_params params = llama_model_default_params();
  params.vocab_only = true;
  const llama_model_ptr model(llama_model_load_from_file(TOKENDRAW_MODEL, params));
  const std::int32_t n_vocab = llama_vocab_n_tokens(llama_model_get_vocab(model.get()));

  // The second is a draft model's, and has no member left for the host.
  const llama_sampler_ptr chains[] = {
      chain_of({llama_sampler_init_logit_bias(n_vocab, 4, kBias), llama_sampler_init_temp(2),
                llama_sampler_init_top_k(10), llama_sampler_init_top_p(0.1F, 4),
                llama_sampler_init_dist(1)}),
      chain_of({llama_sampler_init_top_k(10)})};
  // A second model's rows may be a little shorter.
  const std::vector<float> row = normal_row(n_vocab - 5, 1);
  for (const llama_sampler_ptr& chain : chains) {
    const Outcome expected =
        applied(llama_sampler_ptr(llama_sampler_clone(chain.get())).get(), row);
    llama::GraphRunner runner(llama::Device(), chain.get(), n_vocab - 5);
    runner.upload(row);
    EXPECT_EQ(runner.narrow().size, 10U);
    const Outcome outcome = outcome_of(runner.apply());
    EXPECT_EQ(outcome.token, expected.token);
    EXPECT_TRUE(std::ranges::equal(outcome.kept, expected.kept,
                                   [](auto& a, auto& b) { return a.first == b.first; }));
  }
}

TEST(DropIn, AFailedRowStillSelects) {
  const llama_sampler_ptr chain = chain_of(
      {llama_sampler_init_top_k(2), llama_sampler_init_top_k(1), llama_sampler_init_greedy()});
  EXPECT_EQ(applied(chain.get(), std::vector<float>{NAN, 1, 2}).token, 2);
  EXPECT_EQ(applied(chain.get(), std::vector<float>(3, -INFINITY)).token, 0);
  EXPECT_EQ(applied(chain.get(), Entries{{70'000, 1, 0}, {5, 0, 0}}).token, 70'000);
}

}  // namespace
}  // namespace tokendraw::test
