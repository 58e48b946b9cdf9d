// Runs steps and rounds of verification on the CPU. Arguments have been checked.
#pragma once

#include <string_view>
#include <vector>

#include "backend/cpu/kernel.h"
#include "backend/cpu/workers.h"
#include "backend/sequence_impl.h"
#include "engine/verification/batch_rows.h"

namespace tokendraw::cpu {

// A kernel, some threads, and their scratch memory.
class Executor {
 public:
  // Throws Error where this processor has no such vector target. An empty name is the best.
  Executor(i32 n_vocab, i32 n_threads, std::string_view simd);

  // What it allocates.
  static std::size_t scratch_bytes(i32 n_vocab, i32 n_threads);
  static std::size_t bookkeeping_bytes(i32 n_threads);

  [[nodiscard]] i32 n_vocab() const { return n_vocab_; }
  [[nodiscard]] std::string_view simd() const { return kernel_.name; }

  // Calls work(worker, i) for i in [0, n), on its threads. The calls below take that worker, or 0.
  template <class Work>
  void each(std::size_t n, const Work& work) {
    workers_.run(n, work);
  }

  Draw run(int worker, const Job& job) { return kernel_.run(scratch_[worker], job); }
  // Row `index` of a completed step.
  Draw run(int worker, Sequence& sequence, const BatchStep& step, i32 index, const RowJob& job);
  // The round of sequence `index`, which has room for its new tokens.
  void verify(int worker, Sequence& sequence, const BatchDrafts& drafts, Verification mode,
              i32 index);

 private:
  i32 n_vocab_;
  Kernel kernel_;
  std::vector<Scratch> scratch_;  // a worker each
  Workers workers_;
};

}  // namespace tokendraw::cpu
