#include "backend/cpu/slots.h"

namespace tokendraw::cpu {

Slots::Slots(i32 n_vocab, i32 n_slots, i32 n_threads) : n_vocab_(n_vocab), sequences_(n_slots) {
  if (n_threads > 0) executor_.emplace(n_vocab, n_threads, "");
}

void Slots::join(i32 slot, const Sequence& sequence, Stream /*stream*/) {
  sequences_[slot] = sequence;
}
void Slots::leave(i32 slot, Stream /*stream*/) { sequences_[slot].reset(); }
Sequence Slots::read(i32 slot, Stream /*stream*/) { return *find(slot); }

const Request* Slots::request_in(i32 slot) const {
  const std::optional<Sequence>& sequence = sequences_[slot];
  return sequence ? &sequence->request() : nullptr;
}

Sequence* Slots::find(i32 slot) {
  if (slot < 0 || slot >= std::ssize(sequences_)) return nullptr;
  std::optional<Sequence>& sequence = sequences_[slot];
  return sequence ? &*sequence : nullptr;
}

Executor& Slots::executor() {
  if (executor_) return *executor_;
  thread_local std::optional<Executor> shared;
  if (!shared || shared->n_vocab() < n_vocab_) shared.emplace(n_vocab_, 1, "");
  return *shared;
}

void Slots::prepare(const i32* slots, i32 n_rows, i32 n_new, bool draws) {
  const BatchMark mark;
  for (i32 row = 0; row < n_rows; ++row) {
    if (Sequence* sequence = find(slots, row)) {
      mark.claim(*sequence);
      sequence->impl().reserve(n_new);
      if (draws) sequence->impl().settle_seed();
    }
  }
}

void Slots::step(const BatchStep& step, const Trial* proposal) {
  prepare(step.slots, step.n_rows, step.accept ? 1 : 0, /*draws=*/true);
  const BatchStep whole = completed(step, n_vocab_);
  Executor& runner = executor();
  const auto row_at = [&](std::size_t i) { return row_of(whole, static_cast<i64>(i), n_vocab_); };
  runner.each_row(step.n_rows, row_at, [&](int worker, std::size_t item) {
    const auto row = static_cast<i32>(item);
    Draw draw{Status::no_sequence};
    if (step.ranks != nullptr) step.ranks[row] = 0;
    if (Sequence* sequence = find(step.slots, row)) {
      draw =
          runner.run(worker, *sequence, whole, row, {.row = row, .output = row, .trial = proposal});
      if (step.accept) sequence->impl().advance(draw);
    }
    if (step.tokens != nullptr) step.tokens[row] = draw.token;
    if (step.draws != nullptr) step.draws[row] = draw;
  });
}

void Slots::verify(const BatchDrafts& drafts, Verification mode) {
  prepare(drafts.slots, drafts.n_sequences, drafts.draft_length + 1, /*draws=*/true);
  Executor& runner = executor();
  runner.each(drafts.n_sequences, drafts.head != nullptr, [&](int worker, std::size_t item) {
    const auto index = static_cast<i32>(item);
    Sequence* sequence = find(drafts.slots, index);
    if (sequence != nullptr) return runner.verify(worker, *sequence, drafts, mode, index);
    SoloTeam team;
    publish(team, drafts, index, {Status::no_sequence}, {});
  });
}

void Slots::roll_back(i32 slot, i32 count, Stream /*stream*/) {
  Sequence& sequence = *find(slot);
  sequence.roll_back(lesser(count, sequence.impl().state.history.length));
}

void Slots::accept(const Token* tokens, const i32* slots, i32 n_rows, Stream /*stream*/) {
  prepare(slots, n_rows, 1, /*draws=*/false);
  for (i32 row = 0; row < n_rows; ++row) {
    Sequence* sequence = find(slots, row);
    const Token token = tokens[row];
    if (sequence != nullptr && token >= 0 && token < n_vocab_) sequence->impl().state.accept(token);
  }
}

}  // namespace tokendraw::cpu
