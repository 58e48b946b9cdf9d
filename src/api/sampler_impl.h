#pragma once

#include <memory>
#include <optional>

#include "backend/cpu/executor.h"
#include "backend/cuda/host/staging.h"
#include "tokendraw/sampler.h"

namespace tokendraw {

struct Sampler::Impl {
  Impl(i32 largest_vocabulary, const SamplerOptions& options);

  // Throws Error where the row cannot be drawn from. Otherwise the sequence now has a seed.
  void check(const Sequence& sequence, const Logits& logits, const DrawOptions& options) const;

  // The arguments have been checked. A proposal, where there is one, replaces each draw.
  Draw run(int worker, Sequence& sequence, const Logits& logits, const DrawOptions& options,
           const Trial* proposal);
  // As Sampler's.
  void draw(std::span<BatchRow> rows, const Trial* proposal);
  void sample(std::span<BatchRow> rows, const Trial* proposal);

  // Calls check(row) for each, once it is known to have a sequence of its own.
  template <class Row, class Check>
  static void check_batch(std::span<Row> rows, Check check) {
    const BatchMark mark;
    for (const Row& row : rows) {
      if (row.sequence == nullptr) throw Error("batch: a row has no sequence");
      mark.claim(*row.sequence);
      check(row);
    }
  }

  i32 n_vocab;
  cpu::Executor executor;  // with a device, one of no size that runs the rows in turn
  std::unique_ptr<cuda::Staging> device;  // null for the CPU
};

Task task_of(const DrawOptions& options);

}  // namespace tokendraw
