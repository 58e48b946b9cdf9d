#include "backend/cpu/executor.h"

#include "numeric/standard_floats.h"

namespace tokendraw::cpu {

Executor::Executor(i32 n_vocab, i32 n_threads, std::string_view simd)
    : n_vocab_(n_vocab), kernel_(kernel_named(kernels(), simd)), workers_(n_threads) {
  scratch_.reserve(n_threads);
  for (i32 i = 0; i < n_threads; ++i) scratch_.emplace_back(n_vocab);
}

std::size_t Executor::scratch_bytes(i32 n_vocab, i32 n_threads) {
  return n_threads * Scratch::bytes_for(n_vocab);
}

std::size_t Executor::bookkeeping_bytes(i32 n_threads) {
  return n_threads * sizeof(Scratch) + (n_threads - 1) * sizeof(std::thread);
}

Draw Executor::run(int worker, const Job& job) {
  const Head* head = job.logits.head;
  const Draw draw = head == nullptr ? kernel_.run(scratch_[worker], job)
                                    : head->impl().host->draw(kernel_, scratch_[worker], job);
  if (!job.sequence.can_rewind() || !job.task.draws_next(job.program)) return draw;
  return job.sequence.steering->review(job.sequence.history, draw);
}

Draw Executor::run(int worker, Sequence& sequence, const BatchStep& step, i32 index,
                   const RowJob& job) {
  Sequence::Impl& host = sequence.impl();
  const Logits logits = row_of(step, job.row, host.program().n_vocab);
  std::span<const u32> mask;
  if (step.masks != nullptr)
    mask = std::span(step.masks + job.row * step.mask_stride, step.mask_words);
  return run(worker, {logits, mask, host.program(), host.plan(), host.state,
                      task_of(step, index, job.output, job.trial)});
}

void Executor::verify(int worker, Sequence& sequence, const BatchDrafts& drafts, Verification mode,
                      i32 index) {
  const StandardFloats standard;
  const Program& program = sequence.impl().program();
  SequenceState& state = sequence.impl().state;
  const BatchStep step = completed(step_for(drafts), program.n_vocab);
  SoloTeam team;
  Finding finding;
  const DraftView view = view_of(drafts, mode, index, state.learns());
  Round<> round(team, state, view, &finding);
  i32 expected_end = 0;  // of the rows that a head has been told of
  while (!round.is_over()) {
    const RowJob job = job_of(drafts, index, round);
    if (drafts.ranks != nullptr) drafts.ranks[job.output] = 0;
    if (step.head != nullptr && round.row() >= expected_end) {
      const i32 count = lesser(view.size + 1 - round.row(), Head::kRowsAtOnce);
      expect(count, [&](std::size_t i) { return row_of(step, job.row + i, 0); });
      expected_end = round.row() + count;
    }
    const Draw draw = run(worker, sequence, step, index, job);
    if (drafts.draws != nullptr) drafts.draws[job.output] = draw;
    round.advance(team, state, draw);
  }
  publish(team, drafts, index, round.verdict(), state.history);
}

}  // namespace tokendraw::cpu
