// Seeded requests, histories and rows that reach for the awkward cases.
#pragma once

#include <string>

#include "support/random.h"
#include "support/row.h"

namespace tokendraw::test {

struct Case {
  std::uint64_t seed = 0;  // what made it
  std::int32_t n_vocab = 0;
  Settings settings;
  std::vector<Token> prompt;
  std::vector<Token> output;
  std::vector<Row> rows;  // one for each step

  // A sequence that holds the prompt and the output.
  [[nodiscard]] Sequence start() const;
  [[nodiscard]] std::string describe() const;
};

struct CaseShape {
  std::int32_t min_vocab = 1;
  std::int32_t max_vocab = 600;
  int steps = 3;
};

Case random_case(std::uint64_t seed, const CaseShape& shape = {}, std::string_view script = {});

// History, and the token ids in settings, come mostly from the first `alphabet` tokens, so that
// they meet one another.
Settings random_settings(Random& random, std::int32_t n_vocab, std::int32_t alphabet);
std::vector<Token> random_history(Random& random, int length, std::int32_t alphabet, bool periodic);
Row random_row(Random& random, std::int32_t n_vocab, std::int32_t alphabet);

}  // namespace tokendraw::test
