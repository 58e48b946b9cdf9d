#include "gpt2.h"

#include <filesystem>

#include "io/file.h"
#include "model/hub.h"
#include "tokendraw/llama_draft.hpp"

namespace tokendraw::bench {
namespace {

tools::Model quantized(const std::string& name) {
  const std::string source = tools::fetch_model(name);
  const std::string path = std::filesystem::path(source).replace_extension("q8_0.gguf");
  if (!std::filesystem::exists(path)) {
    llama_model_quantize_params params = llama_model_quantize_default_params();
    params.ftype = LLAMA_FTYPE_MOSTLY_Q8_0;
    const std::string unfinished = path + ".part";
    if (llama_model_quantize(source.c_str(), unfinished.c_str(), &params) != 0) {
      throw Error("llama.cpp cannot quantize " + source);
    }
    std::filesystem::rename(unfinished, path);
  }
  return {path, tools::Model::Load::weights};
}

}  // namespace

Gpt2::Gpt2(const llama_context_params& params)
    : target_model(quantized("openai-community/gpt2")),
      draft_model(quantized("distilbert/distilgpt2")),
      target(target_model, params),
      drafter(draft_model, llama::draft_context_params(params, llama::DraftKind::separate_model)) {}

Gpt2& Gpt2::get() {
  static Gpt2 models(tools::context_params(1024, 1));
  return models;
}

std::vector<std::vector<Token>> gpt2_prompts() {
  std::vector<std::vector<Token>> prompts;
  for (const char* text :
       {"The lighthouse keeper climbed the stairs and",
        "Scientists announced on Tuesday that they had", "To bake a good loaf of bread, you first",
        "The history of the Roman Empire is", "\"I don't think we should go,\" she said.",
        "A hash table is a data structure that", "The home team scored twice in the second half,",
        "Dear customer, we are writing to tell you"}) {
    prompts.push_back(Gpt2::get().target_model.prompt_tokens(text, false));
  }
  return prompts;
}

std::vector<Token> gpt2_long_prompt() {
  const std::string prose = tools::File(tools::cache_folder() + "/logits/text.txt").read(1 << 14);
  std::vector<Token> tokens = Gpt2::get().target_model.prompt_tokens(prose, false);
  tokens.resize(600);
  return tokens;
}

std::string default_chain_at(const std::string& temperature) {
  return R"("top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": )" + temperature;
}

}  // namespace tokendraw::bench
