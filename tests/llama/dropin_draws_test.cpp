// Which of the drop-in's draws are independent, and what it learns from them.
#include <gtest/gtest.h>

#include <algorithm>

#include "llama/chains.h"
#include "llama/loops.h"

namespace tokendraw::test {
namespace {

constexpr std::int32_t kDrawnVocab = 1000;

TEST(DropIn, PicksARandomSeedAtTheFirstDraw) {
  constexpr std::uint32_t kNone = LLAMA_DEFAULT_SEED;
  expect_a_seed_at_the_first_draw([] { return chain_of({OURS(top_k)(900), OURS(dist)(kNone)}); });
  expect_a_seed_at_the_first_draw([] { return chain_of({OURS(mirostat_v2)(kNone, 12, 0.1F)}); });
  expect_a_seed_at_the_first_draw([] { return chain_of({OURS(adaptive_p)(0.1F, 0.9F, kNone)}); });
}

TEST(DropIn, ClonesAgreeOnceTheSeedWasRead) {
  const llama_sampler_ptr chain = chain_of({OURS(dist)(LLAMA_DEFAULT_SEED)});
  const std::uint32_t seed = llama_sampler_get_seed(chain.get());
  const llama_sampler_ptr clone(llama_sampler_clone(chain.get()));
  EXPECT_EQ(llama_sampler_get_seed(clone.get()), seed);
  EXPECT_EQ(text_of(clone.get()), text_of(chain.get()));
}

TEST(DropIn, PromptsOfOneLengthAreIndependent) {
  expect_prompts_of_one_length_to_be_independent([] { return chain_of({OURS(dist)(1)}); });
}

// How many tokens are left at each of 2,000 steps. A coin that lands on this row removes some.
std::vector<std::size_t> kept_counts(const llama_sampler_ptr& chain) {
  const std::vector<float> row{std::log(0.4F), std::log(0.3F), std::log(0.2F), std::log(0.1F)};
  std::vector<std::size_t> counts(2000);
  for (std::size_t& count : counts) {
    count = applied(chain.get(), row).kept.size();
    llama_sampler_accept(chain.get(), 0);
  }
  return counts;
}

TEST(DropIn, EachXtcSamplerHasItsOwnCoin) {
  const auto xtc = [] { return OURS(xtc)(0.5F, 0.05F, 0, 1); };
  const llama_sampler_ptr chains[] = {
      chain_of({xtc(), xtc(), OURS(dist)(1)}),
      chain_of({chain_of({xtc()}).release(), chain_of({xtc()}).release(), OURS(dist)(1)}),
      chain_of({xtc(), xtc(), xtc(), OURS(dist)(1)})};
  // The row stays whole only if no coin lands.
  for (std::size_t i = 0; const double expected : {500, 500, 250}) {
    const llama_sampler_ptr clone(llama_sampler_clone(chains[i].get()));
    const std::vector<std::size_t> counts = kept_counts(chains[i++]);
    EXPECT_NEAR(static_cast<double>(std::ranges::count(counts, 4)), expected, 80);
    EXPECT_EQ(kept_counts(clone), counts);
  }
}

TEST(DropIn, AnXtcSamplerKeepsItsOwnSeed) {
  const auto coins = [](std::uint32_t xtc_seed, std::uint32_t dist_seed) {
    return kept_counts(chain_of({OURS(xtc)(0.5F, 0.05F, 0, xtc_seed), OURS(dist)(dist_seed)}));
  };
  EXPECT_EQ(coins(1, LLAMA_DEFAULT_SEED), coins(1, 1));
  EXPECT_NE(coins(2, 1), coins(1, 1));
}

#define MIROSTATS(make)                                      \
  {chain_of({make(mirostat)(kDrawnVocab, 1, 5, 0.1F, 100)}), \
   chain_of({make(mirostat_v2)(1, 5, 0.1F)})}

TEST(DropIn, MirostatMeetsItsTargetUnderRejection) {
  const llama_sampler_ptr ours[] = MIROSTATS(OURS);
  const llama_sampler_ptr theirs[] = MIROSTATS(STOCK);
  for (const int i : {0, 1}) {
    EXPECT_NEAR(surprise_under_rejection(ours[i].get(), kDrawnVocab), 5, 0.15) << i;
    EXPECT_NEAR(surprise_under_rejection(theirs[i].get(), kDrawnVocab), 5, 0.15) << i;
  }
}

// With one token to draw, both learn the same: that the surprise was 0.
TEST(DropIn, MirostatLearnsFromEveryDrawWithNoAccept) {
  const std::vector<float> row = normal_row(kDrawnVocab, 1);
  std::vector<float> certain(kDrawnVocab, -200);
  certain[0] = 0;
  const auto after_three_draws = [&](const llama_sampler_ptr& chain) {
    for (int i = 0; i < 3; ++i) applied(chain.get(), certain);
    return applied(chain.get(), row);
  };
  EXPECT_LT(distance(after_three_draws(chain_of({OURS(mirostat_v2)(1, 5, 0.1F)})),
                     after_three_draws(chain_of({STOCK(mirostat_v2)(1, 5, 0.1F)}))),
            1e-5);
}

TEST(DropIn, AdaptivePLearnsOnlyFromItsOwnTokenAsLlamaCppsDoes) {
  const llama_sampler_ptr ours = chain_of({OURS(min_p)(0.02F, 0), OURS(adaptive_p)(0.1F, 0.9F, 1)});
  const llama_sampler_ptr theirs =
      chain_of({STOCK(min_p)(0.02F, 0), STOCK(adaptive_p)(0.1F, 0.9F, 1)});
  const std::vector<float> row = normal_row(kDrawnVocab, 1);
  const Entries certain{{kDrawnVocab - 1, 0, 0}};
  for (const Token accepted : {7, kDrawnVocab - 1, 7, kDrawnVocab - 1}) {
    for (llama_sampler* chain : {ours.get(), theirs.get()}) {
      applied(chain, certain);
      llama_sampler_accept(chain, accepted);
    }
    EXPECT_LT(distance(applied(ours.get(), row), applied(theirs.get(), row)), 1e-5);
  }
}

// A request reads a target of 0 as off, but llama.cpp's constructor does not.
TEST(DropIn, AdaptivePRunsWithATargetOfZero) {
  const std::vector<float> row = normal_row(kDrawnVocab, 1);
  const Outcome ours = applied(chain_of({OURS(adaptive_p)(0, 0.9F, 1)}).get(), row);
  EXPECT_LT(distance(ours, applied(chain_of({STOCK(adaptive_p)(0, 0.9F, 1)}).get(), row)), 1e-5);
  EXPECT_GT(distance(ours, applied(chain_of({OURS(dist)(1)}).get(), row)), 0.5);
}

}  // namespace
}  // namespace tokendraw::test
