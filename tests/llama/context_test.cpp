// The adapter with a real model.
#include <gtest/gtest.h>

#include <functional>
#include <numeric>

#include "llama/test_model.h"
#include "tokendraw/llama.hpp"
#include "tokendraw/llama_head.hpp"

namespace tokendraw::test {
namespace {

constexpr const char* kRequest =
    R"({"seed": 3, "dialect": "vllm", "temperature": 0.9, "top_k": 30, "top_p": 0.9, "min_keep": 3,
        "repeat_penalty": 1.3, "repeat_last_n": 32, "dry_multiplier": 1, "dry_penalty_last_n": 64,
        "ignore_eos": true})";

class Generation {
 public:
  explicit Generation(llama_sampler_ptr made = llama::make_sampler(model().vocab(), kRequest))
      : sampler_(std::move(made)), context_(model(), 256, 1) {}

  [[nodiscard]] llama_sampler* sampler() const { return sampler_.get(); }
  [[nodiscard]] llama_context* context() const { return context_.get(); }

  Token through_array() const { return llama_sampler_sample(sampler(), context(), -1); }
  Token directly(llama_sampler* grammar = nullptr) const {
    return llama::sample(sampler(), context(), -1, grammar).token;
  }

  std::string text(int length, const std::function<Token()>& next) {
    std::vector<Token> tokens = model().prompt_tokens("The cat, the cat, the cat", false);
    for (const Token token : tokens) llama_sampler_accept(sampler(), token);
    std::string text;
    for (int step = 0; step < length; ++step) {
      context_.read(tokens);
      tokens = {next()};
      text += model().piece(tokens[0]);
    }
    return text;
  }

 private:
  llama_sampler_ptr sampler_;
  tools::Context context_;
};

TEST(Context, EveryRouteGivesOneText) {
  Generation plain;
  const std::string expected = plain.text(12, [&] { return plain.through_array(); });
  Generation direct;
  EXPECT_EQ(direct.text(12, [&] { return direct.directly(); }), expected);

  for (const bool own_operator : {true, false}) {
    const Request& request = llama::sequence_of(plain.sampler()).request();
    Generation graph(llama::make_sampler(request, {.own_operator = own_operator}));
    ASSERT_TRUE(llama_set_sampler(graph.context(), 0, graph.sampler()));
    bool through_array = false;
    const auto next = [&] {
      EXPECT_EQ(llama_get_sampled_logits_count_ith(graph.context(), -1), 30U);
      through_array = !through_array;
      return through_array ? graph.through_array() : graph.directly();
    };
    EXPECT_EQ(graph.text(12, next), expected);
    const llama_sampler_ptr grammar(llama_sampler_init_greedy());
    EXPECT_THROW(graph.directly(grammar.get()), Error);
  }
}

// Build 9222 has room for only a few such graphs, and aborts if it is given more.
TEST(Context, ManySequencesFitOrGoToTheHost) {
  constexpr std::int32_t kSequences = 24;
  llama_context_params params = llama_context_default_params();
  params.n_ctx = params.n_batch = params.n_ubatch = 256;
  params.n_seq_max = kSequences;
  params.kv_unified = true;
  params.n_threads = params.n_threads_batch = 1;
  const Request request =
      Request::from_json(kRequest, model().vocabulary().size(), &model().vocabulary());
  std::vector<llama_sampler_ptr> samplers;
  const llama_context_ptr context(llama_init_from_model(model().get(), params));
  llama_batch batch = llama_batch_init(kSequences, 0, 1);
  for (std::int32_t& i = batch.n_tokens; i < kSequences; ++i) {
    samplers.push_back(llama::make_sampler(request, {.own_operator = false}));
    ASSERT_TRUE(llama_set_sampler(context.get(), i, samplers.back().get()));
    batch.token[i] = 464;
    batch.pos[i] = 0;
    batch.n_seq_id[i] = 1;
    batch.seq_id[i][0] = i;
    batch.logits[i] = 1;
  }
  ASSERT_EQ(llama_decode(context.get(), batch), 0);
  llama_batch_free(batch);

  EXPECT_EQ(llama_get_sampled_logits_count_ith(context.get(), 0), 30U);
  const Token first = llama_sampler_sample(samplers[0].get(), context.get(), 0);
  for (std::int32_t i = 1; i < kSequences; ++i) {
    EXPECT_EQ(llama::sample(samplers[i].get(), context.get(), i).token, first);
  }
}

TEST(Context, WorksBesideAGrammar) {
  const auto make_grammar = [] {
    return llama_sampler_init_grammar(model().vocab(), R"(root ::= (" " [0-9]+)+)", "root");
  };
  const auto is_numbers = [](const std::string& text) {
    return text.size() >= 6 && text.find_first_not_of(" 0123456789") == std::string::npos;
  };

  Generation direct;
  const llama_sampler_ptr grammar(make_grammar());
  EXPECT_PRED1(is_numbers, direct.text(6, [&] { return direct.directly(grammar.get()); }));

  Generation chained;
  const llama_sampler_ptr chain(llama_sampler_chain_init({}));
  llama_sampler_chain_add(chain.get(), make_grammar());
  llama_sampler_chain_add(chain.get(), llama_sampler_clone(chained.sampler()));
  const auto next = [&] { return llama_sampler_sample(chain.get(), chained.context(), -1); };
  EXPECT_PRED1(is_numbers, chained.text(6, next));
}

// ggml gives a product of 32 rows or more to BLAS, if it has that, and BLAS runs nothing else.
TEST(Context, AHeadServesManyRowsAtOnce) {
  constexpr int kRows = 33;
  const Head head(llama::output_layer_of(model().get()));
  tools::Context dense(model(), 256, 1);
  tools::Context skipping(model(), tools::context_params(256, 1), &head);
  std::vector<Token> text(kRows);
  std::iota(text.begin(), text.end(), 300);
  const std::size_t n_vocab = head.layer().n_vocab;
  const std::span row = skipping.last_rows(text, kRows).last(n_vocab);
  ASSERT_EQ(skipping.rows_of(row).head, &head);
  const std::span logits = skipping.computed(row);
  const std::span expected = dense.last_rows(text, kRows).last(n_vocab);
  // llama.cpp rounds the hidden state to 8 bits, which mostly shifts all the logits alike.
  for (std::size_t id = 0; id < n_vocab; id += 997)
    EXPECT_NEAR(logits[id] - logits[0], expected[id] - expected[0], 1);
}

}  // namespace
}  // namespace tokendraw::test
