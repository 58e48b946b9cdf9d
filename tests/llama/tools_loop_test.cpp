// The sampling loops of llama.cpp's tools and of libllama, under `tokendraw exec`. A chain that is
// all ours reads the context's row in place, and must do what it does with a filled array.
#include <gtest/gtest.h>
#include <llama-common/sampling.h>

#include <cmath>
#include <tuple>

#include "llama/test_model.h"

namespace tokendraw::test {
namespace {

using Params = common_params_sampling;
using Entries = std::vector<std::tuple<Token, float, float>>;

constexpr int kRows = 6;

// It has a row for each of the last tokens of a text.
llama_context* context() {
  static tools::Context context(model(), 256, 1);
  [[maybe_unused]] static const auto rows = context.last_rows(
      model().prompt_tokens("Yesterday John went to the sea and saw the", false), kRows);
  return context.get();
}

int index_of(int row) { return row - kRows; }

common_sampler_ptr sampler_of(Params params) {
  params.seed = 7;
  return common_sampler_ptr(common_sampler_init(model().get(), params));
}

// A member that is not ours makes the loop fill its array, although it does nothing.
common_sampler_ptr filling_sampler_of(const Params& params) {
  static llama_sampler_i idle{.name = [](const llama_sampler*) { return "idle"; },
                              .apply = [](llama_sampler*, llama_token_data_array*) {}};
  common_sampler_ptr sampler = sampler_of(params);
  llama_sampler_chain_add(common_sampler_get(sampler.get()), llama_sampler_init(&idle, nullptr));
  return sampler;
}

Entries candidates_of(const common_sampler_ptr& sampler) {
  const llama_token_data_array& array = *common_sampler_get_candidates(sampler.get(), false);
  Entries entries;
  for (const auto [id, logit, p] : std::span(array.data, array.size))
    entries.emplace_back(id, logit, p);
  return entries;
}

std::vector<Token> expect_the_same_steps(const Params& params, bool grammar_first = false) {
  const common_sampler_ptr ours = sampler_of(params);
  const common_sampler_ptr filling = filling_sampler_of(params);
  std::vector<Token> tokens;
  for (int row = 0; row < kRows; ++row) {
    const Token token = common_sampler_sample(ours.get(), context(), index_of(row), grammar_first);
    EXPECT_EQ(token, common_sampler_sample(filling.get(), context(), index_of(row), grammar_first));
    EXPECT_TRUE(candidates_of(ours) == candidates_of(filling));
    for (const auto* each : {&ours, &filling}) common_sampler_accept(each->get(), token, true);
    tokens.push_back(token);
  }
  return tokens;
}

Params without_cuts() {
  Params params;
  params.top_k = 0;
  params.top_p = 1;
  params.min_p = 0;
  return params;
}

TEST(ToolsLoop, AChainGivesTheTokensAndCandidatesOfAFilledArray) {
  std::vector<Params> cases{{}, without_cuts(), without_cuts(), {}, {}, {}};
  cases[2].samplers = {COMMON_SAMPLER_TYPE_TEMPERATURE, COMMON_SAMPLER_TYPE_TEMPERATURE};
  cases[3].penalty_repeat = 1.5;
  cases[3].logit_bias = {{262, -INFINITY}, {9000, 12}};
  cases[4].mirostat = 2;
  cases[5].temp = 0;
  for (const Params& params : cases) expect_the_same_steps(params);
}

TEST(ToolsLoop, AGrammarSeesTheWholeRow) {
  Params params;
  params.grammar = {COMMON_GRAMMAR_TYPE_USER, R"(root ::= [0-9] [a-z ]*)"};
  for (const bool grammar_first : {false, true}) {
    const Token first = expect_the_same_steps(params, grammar_first)[0];
    EXPECT_TRUE(std::isdigit(model().piece(first)[0]));
  }
}

TEST(ToolsLoop, ASpentReasoningBudgetForcesItsTokens) {
  Params params;
  params.logit_bias = {{500, 100}};
  params.reasoning_budget_start = {500};
  params.reasoning_budget_tokens = 2;
  // A placeholder has the first token's id.
  params.reasoning_budget_forced = {0, 9000};
  params.reasoning_budget_end = {{9000}};
  EXPECT_EQ(expect_the_same_steps(params), (std::vector{500, 500, 500, 0, 9000, 500}));
}

TEST(ToolsLoop, ARowWithANanIsDrawnFromTheOtherTokens) {
  float& logit = llama_get_logits_ith(context(), -1)[5];
  const float saved = std::exchange(logit, NAN);
  expect_the_same_steps({});
  logit = saved;
}

TEST(ToolsLoop, CandidatesOutlastOtherSamplersStepsAndAreCopied) {
  const common_sampler_ptr first = sampler_of({});
  common_sampler_ptr second = sampler_of({});
  common_sampler_sample(first.get(), context(), index_of(0));
  const Entries of_first = candidates_of(first);
  common_sampler_sample(second.get(), context(), index_of(1));
  const Entries of_second = candidates_of(second);
  ASSERT_NE(of_first, of_second);
  EXPECT_EQ(candidates_of(first), of_first);

  common_sampler_copy(common_sampler_ptr(common_sampler_clone(second.get())).get(), first.get());
  second.reset();
  EXPECT_EQ(candidates_of(first), of_second);
}

TEST(ToolsLoop, LibllamasOwnLoopGivesTheTokensOfAFilledArray) {
  const common_sampler_ptr ours = sampler_of(without_cuts());
  const common_sampler_ptr filling = filling_sampler_of(without_cuts());
  for (int row = 0; row < kRows; ++row) {
    EXPECT_EQ(llama_sampler_sample(common_sampler_get(ours.get()), context(), index_of(row)),
              llama_sampler_sample(common_sampler_get(filling.get()), context(), index_of(row)));
  }
}

}  // namespace
}  // namespace tokendraw::test
