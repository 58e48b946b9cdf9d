// Which of the drop-in's draws are independent, and what it learns from them.
#include <gtest/gtest.h>

#include "llama/chains.h"
#include "llama/loops.h"

namespace tokendraw::test {
namespace {

constexpr std::int32_t kVocab = 1000;

#define MIROSTATS(make) \
  {chain_of({make(mirostat)(kVocab, 1, 5, 0.1F, 100)}), chain_of({make(mirostat_v2)(1, 5, 0.1F)})}

TEST(DropIn, MirostatMeetsItsTargetUnderRejection) {
  const llama_sampler_ptr ours[] = MIROSTATS(OURS);
  const llama_sampler_ptr theirs[] = MIROSTATS(STOCK);
  for (const int i : {0, 1}) {
    EXPECT_NEAR(surprise_under_rejection(ours[i].get(), kVocab), 5, 0.15) << i;
    EXPECT_NEAR(surprise_under_rejection(theirs[i].get(), kVocab), 5, 0.15) << i;
  }
}

// With one token to draw, both learn the same: that the surprise was 0.
TEST(DropIn, MirostatLearnsFromEveryDrawWithNoAccept) {
  const std::vector<float> row = normal_row(kVocab, 1);
  std::vector<float> certain(kVocab, -200);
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
  const std::vector<float> row = normal_row(kVocab, 1);
  const Entries certain{{kVocab - 1, 0, 0}};
  for (const Token accepted : {7, kVocab - 1, 7, kVocab - 1}) {
    for (llama_sampler* chain : {ours.get(), theirs.get()}) {
      applied(chain, certain);
      llama_sampler_accept(chain, accepted);
    }
    EXPECT_LT(distance(applied(ours.get(), row), applied(theirs.get(), row)), 1e-5);
  }
}

// A request reads a target of 0 as off, but llama.cpp's constructor does not.
TEST(DropIn, AdaptivePRunsWithATargetOfZero) {
  const std::vector<float> row = normal_row(kVocab, 1);
  const Outcome ours = applied(chain_of({OURS(adaptive_p)(0, 0.9F, 1)}).get(), row);
  EXPECT_LT(distance(ours, applied(chain_of({STOCK(adaptive_p)(0, 0.9F, 1)}).get(), row)), 1e-5);
  EXPECT_GT(distance(ours, applied(chain_of({OURS(dist)(1)}).get(), row)), 0.5);
}

}  // namespace
}  // namespace tokendraw::test
