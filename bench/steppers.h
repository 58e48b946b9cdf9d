// A whole decoding step, draw and accept, by tokendraw and by llama.cpp.
#pragma once

#include <string>
#include <vector>

#include "inputs.h"
#include "timing/llama_cpp.h"
#include "timing/race.h"

namespace tokendraw::bench {

struct Workload {
  // `fields` are those of a JSON object, without its braces.
  Workload(const std::string& fields, std::int32_t n_vocab);
  // Starts after `length` tokens of a history of that kind. Each step then accepts the history's
  // next token in place of the drawn one, so that it stays text, or stays periodic.
  Workload(const std::string& fields, const std::string& kind, std::int32_t length);
  // The same, in the text and the vocabulary of a recording. DRY has no breakers there.
  Workload(const std::string& fields, const Recording& recording, std::int32_t length);

  [[nodiscard]] std::span<const Token> prompt() const { return std::span(tokens).first(length); }
  [[nodiscard]] Token accepted(std::size_t position, Token drawn) const {
    return tokens.empty() ? drawn : tokens.at(position);
  }

  const tools::Model* model = nullptr;
  Request request;
  std::vector<Token> tokens;
  std::int32_t length = 0;
};

// The workload and the rows must outlive a stepper, and the stepper its contender.
struct Tokendraw {
  Tokendraw(const Workload& workload, const Rows& rows, const std::string& simd = "");

  Draw draw(std::size_t row, DrawOptions options = {});  // throws if the row fails
  tools::Contender contender(DrawOptions options = {});

  const Workload& workload;
  const Rows& rows;
  Sampler sampler;
  Sequence sequence;
  std::vector<std::uint32_t> mask;
  Token next = kNoToken;  // what a contender accepts in place of its draw
};

struct LlamaCpp {
  LlamaCpp(const Workload& workload, const Rows& rows);

  // Whether llama.cpp has every stage of the workload.
  static bool has(const Workload& workload);

  tools::Contender contender();

  const Workload& workload;
  const Rows& rows;
  tools::LlamaCppChain chain;
};

}  // namespace tokendraw::bench
