// A program under `tokendraw exec` that runs a model, and never gives its sampler the prompt.
#include <gtest/gtest.h>

#include <set>

#include "llama/chains.h"
#include "llama/test_model.h"

namespace tokendraw::test {
namespace {

llama_sampler_ptr seeded_chain() { return chain_of({OURS(top_k)(40), OURS(dist)(1)}); }

// Ends the prompt that the context has begun to read, and continues it.
std::vector<Token> go_on(tools::Context& context, llama_sampler* chain) {
  std::vector<Token> text = model().prompt_tokens(" the", false);
  while (text.size() < 7) {
    context.read(std::span(text).last(1));
    text.push_back(llama_sampler_sample(chain, context.get(), -1));
  }
  return text;
}

TEST(PlainLoop, PromptsOfOneLengthAreIndependent) {
  const llama_sampler_ptr chain = seeded_chain();
  tools::Context context(model(), 256, 1);
  std::set<std::vector<Token>> texts;
  for (const char* name :
       {" John", " Mary", " Paul", " Anna", " Mark", " Sarah", " James", " Laura", " Peter",
        " Emma", " David", " Alice", " Tom", " Kate", " Bob", " Jane"}) {
    llama_memory_clear(llama_get_memory(context.get()), true);
    llama_sampler_reset(chain.get());
    context.read(model().prompt_tokens(std::string("Yesterday") + name + " went to", false));
    texts.insert(go_on(context, chain.get()));
  }
  EXPECT_GE(texts.size(), 15U);
}

TEST(PlainLoop, ASeedRepeatsFromARestoredStateAndThroughAGraph) {
  tools::Context first(model(), 256, 1);
  first.read(model().prompt_tokens("Yesterday John went to", false));
  std::vector<std::uint8_t> state(llama_state_get_size(first.get()));
  llama_state_get_data(first.get(), state.data(), state.size());
  const std::vector<Token> expected = go_on(first, seeded_chain().get());
  for (const bool in_graph : {false, true}) {
    const llama_sampler_ptr chain = seeded_chain();
    tools::Context restored(model(), 256, 1);
    ASSERT_TRUE(!in_graph || llama_set_sampler(restored.get(), 0, chain.get()));
    llama_state_set_data(restored.get(), state.data(), state.size());
    EXPECT_EQ(go_on(restored, chain.get()), expected);
  }
}

}  // namespace
}  // namespace tokendraw::test
