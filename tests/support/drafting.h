// A toy model, drafters for it, and the rows that a target would give their drafts.
#pragma once

#include "support/random_case.h"
#include "tokendraw/speculate.h"

namespace tokendraw::test {

// Its next row depends on the history's length and last token. Every row has a mask.
class ToyModel {
 public:
  ToyModel(Random& random, std::int32_t n_vocab);

  [[nodiscard]] const Row& after(std::size_t length, Token last) const;
  [[nodiscard]] const Row& after(const Sequence& sequence) const;
  [[nodiscard]] DType type() const { return type_; }

 private:
  DType type_;
  std::vector<Row> rows_;
};

// A draft, with Draft's fields.
struct Guess {
  std::vector<Token> tokens;
  std::vector<std::int32_t> parents;
  std::vector<Candidate> sets;

  [[nodiscard]] int parent_of(int i) const { return parents.empty() ? i - 1 : parents[i]; }
};

inline constexpr int kSetSize = 5;

// At most `length` tokens to follow the sequence, from a drafter chosen at random among those that
// suit the mode: the model with or without errors, a piece of the history, or a tree.
Guess guess(Random& random, Sampler& sampler, const ToyModel& model, const Sequence& sequence,
            int length, Verification mode);

// A guess with the model's rows for it, and room for what verifying it gives.
class ScoredDraft {
 public:
  static constexpr int kTop = 3;

  ScoredDraft(const ToyModel& model, const Sequence& sequence, Guess given, LogProbs logprobs);

  Draft draft(Sequence& sequence);

  // Those of new token i, as Sampler::draw would give them.
  [[nodiscard]] std::span<const Draw> draw(int i) const { return {&draws[i], 1}; }
  [[nodiscard]] std::span<const Candidate> top(int i) const;

  Guess guess;
  std::int64_t row_stride;
  std::int64_t mask_stride;
  Row rows;  // end to end, as one
  std::vector<Draw> draws;
  std::vector<Candidate> tops;

 private:
  LogProbs logprobs_;
};

inline int n_new(const Verdict& verdict) {
  return verdict.n_accepted + (verdict.status == Status::ok ? 1 : 0);
}

// "" where two verifications of one draft gave the same bits.
std::string difference(const Verdict& actual, const ScoredDraft& actual_outputs,
                       const Verdict& expected, const ScoredDraft& expected_outputs);

}  // namespace tokendraw::test
