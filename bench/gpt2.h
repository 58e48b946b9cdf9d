// gpt2 and its drafter distilgpt2, each on one thread.
#pragma once

#include "model/model.h"

namespace tokendraw::bench {

struct Gpt2 {
  // They are loaded on first use, with 8-bit weights, which llama.cpp runs several times faster.
  static Gpt2& get();

  tools::Model target_model;
  tools::Model draft_model;
  tools::Context target;
  tools::Context drafter;

 private:
  explicit Gpt2(const llama_context_params& params);
};

// The openings of texts of several kinds.
std::vector<std::vector<Token>> gpt2_prompts();
// 600 tokens of prose.
std::vector<Token> gpt2_long_prompt();

// llama.cpp's default chain at this temperature, as the fields of a JSON object.
std::string default_chain_at(const std::string& temperature);

}  // namespace tokendraw::bench
