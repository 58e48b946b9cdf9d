#include "backend/cpu/executor.h"

#include <string>

#include "numeric/standard_floats.h"

namespace tokendraw::cpu {
namespace {

Kernel kernel_named(std::string_view name) {
  std::string known;
  for (const Kernel& kernel : kernels()) {
    if (name.empty() || name == kernel.name) return kernel;
    known += (known.empty() ? "" : ", ") + std::string(kernel.name);
  }
  throw Error("simd: \"" + std::string(name) + "\" is not a target of this processor (" + known +
              ")");
}

}  // namespace

Executor::Executor(i32 n_vocab, i32 n_threads, std::string_view simd)
    : n_vocab_(n_vocab), kernel_(kernel_named(simd)), workers_(n_threads) {
  scratch_.reserve(n_threads);
  for (i32 i = 0; i < n_threads; ++i) scratch_.emplace_back(n_vocab);
}

std::size_t Executor::scratch_bytes(i32 n_vocab, i32 n_threads) {
  return n_threads * Scratch::bytes_for(n_vocab);
}

std::size_t Executor::bookkeeping_bytes(i32 n_threads) {
  return n_threads * sizeof(Scratch) + (n_threads - 1) * sizeof(std::thread);
}

Draw Executor::run(int worker, Sequence& sequence, const BatchStep& step, i32 index,
                   const RowJob& job) {
  Sequence::Impl& host = sequence.impl();
  const i64 offset = job.row * step.row_stride * static_cast<i64>(size_of(step.type));
  const Logits logits(static_cast<const std::byte*>(step.logits) + offset, host.program().n_vocab,
                      step.type);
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
  Round<> round(team, state, view_of(drafts, mode, index, program.learns), &finding);
  while (!round.is_over()) {
    const RowJob job = job_of(drafts, index, round);
    if (drafts.ranks != nullptr) drafts.ranks[job.output] = 0;
    const Draw draw = run(worker, sequence, step, index, job);
    if (drafts.draws != nullptr) drafts.draws[job.output] = draw;
    round.advance(team, state, draw);
  }
  publish(team, drafts, index, round.verdict(), state.history);
}

}  // namespace tokendraw::cpu
