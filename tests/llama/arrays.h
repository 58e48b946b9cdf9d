// Candidate arrays as values that a test can compare.
#pragma once

#include <llama.h>

#include <cmath>
#include <map>
#include <random>
#include <vector>

#include "tokendraw/tokendraw.hpp"

namespace tokendraw::test {

using Entries = std::vector<llama_token_data>;

struct Outcome {
  Token token = kNoToken;
  std::map<Token, float> kept;  // with their probabilities

  bool operator==(const Outcome&) const = default;
};

inline std::vector<float> normal_row(std::int32_t size, unsigned seed, float spread = 3) {
  std::mt19937 random(seed);
  std::vector<float> row(size);
  // Twelve uniform values, because the standard distributions differ between libraries.
  for (float& logit : row) {
    for (int i = 0; i < 12; ++i) logit += spread * (static_cast<float>(random()) * 0x1p-32F - 0.5F);
  }
  return row;
}

inline Entries entries_of(const std::vector<float>& row) {
  Entries entries;
  for (const float logit : row) entries.push_back({static_cast<Token>(entries.size()), logit, 0});
  return entries;
}

inline Outcome outcome_of(const llama_token_data_array& array) {
  Outcome outcome;
  if (array.selected >= 0) outcome.token = std::span(array.data, array.size)[array.selected].id;
  for (const llama_token_data& entry : std::span(array.data, array.size)) {
    if (entry.logit > -INFINITY) outcome.kept[entry.id] = entry.p;
  }
  return outcome;
}

inline Outcome applied(llama_sampler* sampler, Entries entries) {
  llama_token_data_array array{entries.data(), entries.size(), -1, false};
  llama_sampler_apply(sampler, &array);
  return outcome_of(array);
}

inline Outcome applied(llama_sampler* sampler, const std::vector<float>& row) {
  return applied(sampler, entries_of(row));
}

// What the engine gives with no llama.cpp in between.
inline Outcome engine_outcome(Sequence& sequence, const std::vector<float>& row,
                              std::uint32_t attempt = 0) {
  std::vector<Candidate> kept(row.size());
  Sampler sampler(sequence.request().n_vocab());
  const Draw draw = sampler.draw(sequence, row, {.attempt = attempt, .kept = kept});
  Outcome outcome{draw.token};
  for (const Candidate& each : std::span(kept).first(draw.n_kept)) {
    outcome.kept[each.id] = each.probability;
  }
  return outcome;
}

// The total variation between two distributions, or 1 if they keep different tokens.
inline double distance(const Outcome& a, const Outcome& b) {
  if (a.kept.size() != b.kept.size()) return 1;
  double sum = 0;
  for (const auto& [id, probability] : a.kept) {
    if (!b.kept.contains(id)) return 1;
    sum += std::abs(probability - b.kept.at(id));
  }
  return sum / 2;
}

}  // namespace tokendraw::test
