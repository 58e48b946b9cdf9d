// What must hold for any request, however it was read.
#pragma once

#include <algorithm>
#include <cmath>

#include "fuzz/fuzzer.h"
#include "support/observation.h"

namespace tokendraw::test {

inline void expect_one_clean_line(const Error& error) {
  const std::string_view message = error.what();
  const bool is_text = std::ranges::all_of(message, [](char c) { return c >= ' ' && c <= '~'; });
  expect(is_text && message.size() < 400, message);
}

// Draws, and accepts the token if there is one, or rewinds.
inline Draw expect_a_sound_step(Sampler& sampler, Sequence& sequence, const Row& row) {
  const Observation seen = observe(sampler, sequence, row, {.kept = sequence.request().n_vocab()});
  sequence.roll_back(seen.draw.take_back());
  if (seen.draw.status != Status::ok) return seen.draw;
  double total = 0;
  for (const Candidate& kept : seen.kept()) total += kept.probability;
  expect(std::abs(total - 1) < 1e-5, "the probabilities do not add up to 1");
  const auto drawn = std::ranges::find(seen.kept(), seen.draw.token, &Candidate::id);
  expect(drawn != seen.kept().end() && drawn->probability > 0, "the token is not a survivor");
  expect(row.values()[seen.draw.token] > -kInf, "a banned token was drawn");
  if (std::ssize(sequence.history()) < sequence.capacity()) sequence.accept(seen.draw.token);
  return seen.draw;
}

// Finite, and with ties.
inline Row ordinary_row(std::int32_t n_vocab) {
  std::vector<float> values(n_vocab);
  for (Token id = 0; id < n_vocab; ++id) values[id] = static_cast<float>(id * 5 % 11) / 3;
  return Row(values);
}

}  // namespace tokendraw::test
