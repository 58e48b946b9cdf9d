// A draft context's parameters, and what capping its outputs changes.
#include <gtest/gtest.h>

#include <cstring>

#include "llama/test_model.h"
#include "llama_compat.h"
#include "model/decoder.h"
#include "tokendraw/llama_draft.hpp"

namespace tokendraw::test {
namespace {

using llama::draft_context_params;
using llama::DraftKind;

// libllama's public interface gives this size only in its log.
double compute_mib(llama_model* weights, const llama_context_params& params) {
  ggml_log_callback before = nullptr;
  void* its_data = nullptr;
  llama_log_get(&before, &its_data);
  double total = 0;
  llama_log_set(
      [](ggml_log_level, const char* text, void* sum) {
        const std::string label = "compute buffer size =";
        const char* found = std::strstr(text, label.c_str());
        if (found != nullptr)
          *static_cast<double*>(sum) += std::strtod(found + label.size(), nullptr);
      },
      &total);
  llama_free(llama_init_from_model(weights, params));
  llama_log_set(before, its_data);
  return total;
}

// As llama.cpp's own estimates load a model.
template <class Params>
Params without_memory(Params params) {
  params.no_alloc = true;
  if constexpr (requires { params.load_mode; }) {
    params.load_mode = {};
  } else {
    params.use_mmap = false;
  }
  return params;
}

template <class Params>
void expect_outputs(const Params& params, [[maybe_unused]] std::uint32_t count) {
  if constexpr (llama::kCapsOutputs<Params>) {
    EXPECT_EQ(params.n_outputs_max, count);
  }
}

TEST(DraftContext, HasAnOutputForEachSequence) {
  llama_context_params target = tools::context_params(4096, 3);
  target.n_seq_max = 5;
  target.n_rs_seq = 4;
  target.n_samplers = 5;
  llama::set_outputs_per_sequence(target, 9);
  for (const auto& [kind, type] :
       {std::pair(DraftKind::separate_model, LLAMA_CONTEXT_TYPE_DEFAULT),
        std::pair(DraftKind::multi_token_head, LLAMA_CONTEXT_TYPE_MTP)}) {
    const llama_context_params draft = draft_context_params(target, kind);
    EXPECT_EQ(draft.ctx_type, type);
    EXPECT_EQ(std::tuple(draft.n_ctx, draft.n_seq_max, draft.n_rs_seq, draft.n_samplers),
              std::tuple(4096U, 5U, 0U, 0U));
    expect_outputs(draft, 5);
  }
  target.n_ctx = 0;
  EXPECT_THROW(draft_context_params(target, DraftKind::separate_model), Error);
}

TEST(DraftContext, TheCapShrinksTheComputeBufferAndItsEstimateAlike) {
  llama_model* const real = model().get();
  const llama_model_params sizes_only = without_memory(llama_model_default_params());
  const llama_model_ptr simulated(llama_model_load_from_file(TOKENDRAW_MODEL, sizes_only));
  ASSERT_TRUE(simulated);
  for (const std::uint32_t batch : {512, 1024}) {
    llama_context_params uncapped = tools::context_params(1024, 1);
    uncapped.n_ubatch = batch;
    const llama_context_params capped = draft_context_params(uncapped, DraftKind::separate_model);
    const double without = compute_mib(real, uncapped);
    const double with = compute_mib(real, capped);
    std::cout << "batch " << batch << ": " << without << " MiB, and " << with << " with the cap\n";
    EXPECT_GT(with, 0);
    if (llama::kCapsOutputs<>) {
      EXPECT_LT(with, without / 2);
      EXPECT_EQ(compute_mib(simulated.get(), capped), with);
    } else {
      EXPECT_EQ(with, without) << "this llama.cpp has no n_outputs_max to set";
    }
  }
}

TEST(DraftContext, TheCapChangesNoTokenAndNoAcceptance) {
  const llama_context_params params = tools::context_params(256, 1);
  const auto run = [&](const llama_context_params& for_drafts) {
    tools::Context target(model(), params);
    tools::Context drafter(model(), for_drafts);
    // Greedy drafts from the target's own model are sometimes right.
    tools::Decoder decoder(target, Request({.seed = 5, .top_k = 3}, model().vocabulary().size()),
                           model().prompt_tokens("Once upon a time, there", false), 20,
                           {.length = 2, .model = &drafter, .greedy = true});
    std::vector<std::vector<Token>> rounds;
    while (decoder.room() > 0) {
      const std::span<const Token> tokens = decoder.next().tokens;
      rounds.emplace_back(tokens.begin(), tokens.end());
    }
    EXPECT_GT(decoder.totals().accepted, 0);
    EXPECT_LT(decoder.totals().accepted, decoder.totals().drafted);
    return rounds;
  };
  EXPECT_EQ(run(draft_context_params(params, DraftKind::separate_model)), run(params));
}

}  // namespace
}  // namespace tokendraw::test
