#include "support/drafting.h"

#include <algorithm>
#include <utility>

#include "support/observation.h"

namespace tokendraw::test {
namespace {

constexpr int kAlphabet = 4;

Guess from_history(Random& random, std::span<const Token> history, int length) {
  const auto rest = history.subspan(random.below(history.size() + 1));
  return {{rest.begin(), rest.begin() + std::min<std::ptrdiff_t>(length, std::ssize(rest))}};
}

Guess from_model(Random& random, Sampler& sampler, const ToyModel& model, Sequence sequence,
                 int length, bool proposes) {
  const double error = random.pick({0.0, 0.0, 0.3, 2.0});
  Guess made;
  for (int i = 0; i < length; ++i) {
    const Row& row = model.after(sequence);
    std::vector<float> logits = row.values();
    for (float& logit : logits) logit += random.real(-error, error);
    std::vector<Candidate> set(proposes ? kSetSize : 0);
    const DrawOptions options{.mask = row.mask, .kept = set};
    const Draw draw = proposes ? propose(sampler, sequence, logits, options, i)
                               : sampler.sample(sequence, logits, options);
    if (draw.status != Status::ok) break;
    made.tokens.push_back(draw.token);
    made.sets.insert(made.sets.end(), set.begin(), set.end());
  }
  return made;
}

// Hangs other tokens on a chain, before and after those of the chain itself.
Guess branched(Random& random, const Guess& chain, int size, int alphabet) {
  Guess tree;
  int tip = -1;
  std::size_t used = 0;
  for (int i = 0; i < size; ++i) {
    const bool continues = used < chain.tokens.size() && random.chance(0.6);
    tree.tokens.push_back(continues ? chain.tokens[used++] : random.below(alphabet));
    tree.parents.push_back(continues ? std::exchange(tip, i) : random.between(-1, i - 1));
  }
  return tree;
}

Row rows_for(const ToyModel& model, const Sequence& sequence, const Guess& guess,
             std::size_t row_stride, std::size_t mask_stride) {
  std::vector<float> values;
  std::vector<std::uint32_t> masks;
  const auto add = [&](const Row& row) {
    values.insert(values.end(), row.values().begin(), row.values().end());
    values.resize(values.size() + row_stride - row.values().size(), kNaN);
    masks.insert(masks.end(), row.mask.begin(), row.mask.end());
    masks.resize(masks.size() + mask_stride - row.mask.size());
  };
  add(model.after(sequence));
  std::vector<std::size_t> lengths{sequence.history().size()};
  for (int i = 0; i < std::ssize(guess.tokens); ++i) {
    lengths.push_back(lengths[guess.parent_of(i) + 1] + 1);
    add(model.after(lengths.back(), guess.tokens[i]));
  }
  Row rows(values, {.type = model.type()});
  rows.mask = masks;
  return rows;
}

}  // namespace

ToyModel::ToyModel(Random& random, std::int32_t n_vocab)
    : type_(random.pick({DType::f32, DType::f32, DType::f16, DType::bf16})) {
  for (int i = 0; i < 7; ++i) {
    const Row made = random_row(random, n_vocab, std::min(n_vocab, kAlphabet));
    Row& row = rows_.emplace_back(made.values(), RowLayout{.type = type_});
    row.mask = made.mask;
    row.mask.resize((n_vocab + 31) / 32, ~0U);
  }
}

const Row& ToyModel::after(std::size_t length, Token last) const {
  return rows_[(3 * length + last) % rows_.size()];
}

const Row& ToyModel::after(const Sequence& sequence) const {
  const auto history = sequence.history();
  return after(history.size(), history.empty() ? 0 : history.back());
}

Guess guess(Random& random, Sampler& sampler, const ToyModel& model, const Sequence& sequence,
            int length, Verification mode) {
  if (random.chance(0.15)) return from_history(random, sequence.history(), length);
  const bool is_block = mode == Verification::block;
  Guess chain = from_model(random, sampler, model, sequence, length, is_block);
  if (is_block || random.chance(0.6)) return chain;
  return branched(random, chain, length, std::min(sequence.request().n_vocab(), kAlphabet));
}

ScoredDraft::ScoredDraft(const ToyModel& model, const Sequence& sequence, Guess given,
                         LogProbs logprobs)
    : guess(std::move(given)),
      row_stride(sequence.request().n_vocab() + sequence.request().n_vocab() % 3),
      mask_stride((sequence.request().n_vocab() + 31) / 32 + sequence.request().n_vocab() % 2),
      rows(rows_for(model, sequence, guess, row_stride, mask_stride)),
      draws(guess.tokens.size() + 1),
      tops(logprobs != LogProbs::none ? kTop * draws.size() : 0),
      logprobs_(logprobs) {}

Draft ScoredDraft::draft(Sequence& sequence) {
  return {.sequence = &sequence,
          .tokens = guess.tokens,
          .parents = guess.parents,
          .sets = guess.sets,
          .logits = rows.logits(),
          .row_stride = row_stride,
          .masks = rows.mask,
          .mask_stride = mask_stride,
          .logprobs = logprobs_,
          .draws = draws,
          .top = tops};
}

std::span<const Candidate> ScoredDraft::top(int i) const {
  return std::span(tops).subspan(tops.empty() ? 0 : kTop * i, draws[i].n_top);
}

std::string difference(const Verdict& actual, const ScoredDraft& actual_outputs,
                       const Verdict& expected, const ScoredDraft& expected_outputs) {
  const auto text = [](const Verdict& verdict) {
    return std::string(name_of(verdict.status)) + ", " + std::to_string(verdict.n_accepted) +
           " up to " + std::to_string(verdict.last_accepted) + ", token " +
           std::to_string(verdict.token);
  };
  if (text(actual) != text(expected)) return text(actual) + "; not " + text(expected);
  for (int i = 0; i < n_new(actual); ++i) {
    std::string found = difference(actual_outputs.draw(i), expected_outputs.draw(i));
    if (found.empty()) found = difference(actual_outputs.top(i), expected_outputs.top(i));
    if (!found.empty()) return "new token " + std::to_string(i) + ": " + found;
  }
  return "";
}

}  // namespace tokendraw::test
