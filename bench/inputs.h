// The rows, histories and vocabulary that the benchmarks run on. `make bench` saves the real ones.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/rows.h"
#include "model/model.h"

namespace tokendraw::bench {

using tools::Rows;

inline constexpr std::int32_t kWide = 262144;

// llama.cpp's defaults, as the fields of a JSON object.
inline const std::string kDefaultChain =
    R"("top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8)";

// real:   XLM-RoBERTa's, cut short or padded by repeating its last, rarest tokens
// peaked: a normal bulk under a power-law head, which lies on `head` tokens where those are given
// flat:   standard normal
// and the hostile constant, ascending, ties (four values) and masked (all but 16 at -infinity).
Rows make_rows(const std::string& shape, std::int32_t width, std::span<const Token> head = {},
               std::optional<std::size_t> count = {});

// Rows that a model wrote at places in a text, and that text in the model's vocabulary.
struct Recording {
  Rows rows;
  std::vector<Token> text;
};

const Recording& masked_recording();  // XLM-RoBERTa's, of 250,002 logits
const Recording& causal_recording();  // SmolLM2's, of 49,152

// The vocabulary of kWide tokens.
const tools::Model& wide_model();

// text: English prose, which starts again after about 160,000 tokens;
// period3: three of its tokens, over and over.
std::vector<Token> make_tokens(const std::string& kind, std::size_t count);

}  // namespace tokendraw::bench
