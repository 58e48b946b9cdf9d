#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "api/sequence_impl.h"
#include "cpu/kernel.h"
#include "cpu/workers.h"
#include "cuda/staging.h"
#include "tokendraw/sampler.h"

namespace tokendraw {

struct Sampler::Impl {
  static constexpr i32 kMostThreads = 1024;

  Impl(i32 largest_vocabulary, const SamplerOptions& options);

  // Throws Error where the row cannot be drawn from. Otherwise the sequence now has a seed.
  void check(const Sequence& sequence, const Logits& logits, const DrawOptions& options) const;

  // The arguments have been checked.
  Draw run(int worker, Sequence& sequence, const Logits& logits, const u32* mask, const Task& task);

  // As Sampler's. A proposal, where there is one, replaces each draw.
  void draw(std::span<BatchRow> rows, const Trial* proposal);
  void sample(std::span<BatchRow> rows, const Trial* proposal);

  i32 n_vocab;
  cpu::Kernel kernel;
  std::vector<cpu::Scratch> scratch;  // a worker each
  cpu::Workers workers;
  std::unique_ptr<cuda::Staging> device;  // null for the CPU
};

Task task_of(const DrawOptions& options);

u64 next_batch_mark();

// Calls check(row) for each, once it is known to have a sequence of its own.
template <class Row, class Check>
void check_batch(std::span<Row> rows, Check check) {
  const u64 mark = next_batch_mark();
  for (const Row& row : rows) {
    if (row.sequence == nullptr) throw Error("batch: a row has no sequence");
    if (std::exchange(row.sequence->impl().batch_mark, mark) == mark) {
      throw Error("batch: two rows share a sequence");
    }
    check(row);
  }
}

}  // namespace tokendraw
