// Runs steps and rounds of verification on the CPU. Arguments have been checked.
#pragma once

#include <string_view>
#include <vector>

#include "backend/cpu/kernel.h"
#include "backend/cpu/workers.h"
#include "backend/head_impl.h"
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
  // A head has threads of its own, so work with one stays on the caller.
  template <class Work>
  void each(std::size_t n, bool has_head, const Work& work) {
    if (!has_head) return workers_.run(n, work);
    for (std::size_t i = 0; i < n; ++i) work(0, i);
  }

  // The same where item i draws from row_at(i). A head is told of its rows a few at a time.
  template <class RowAt, class Work>
  void each_row(std::size_t n, const RowAt& row_at, const Work& work) {
    bool has_head = false;
    for (std::size_t i = 0; i < n; ++i) has_head |= row_at(i).head != nullptr;
    each(n, has_head, [&](int worker, std::size_t item) {
      if (has_head && item % Head::kRowsAtOnce == 0) {
        expect(lesser<std::size_t>(n - item, Head::kRowsAtOnce),
               [&](std::size_t i) { return row_at(item + i); });
      }
      work(worker, item);
    });
  }

  Draw run(int worker, const Job& job);
  // Row `index` of a completed step.
  Draw run(int worker, Sequence& sequence, const BatchStep& step, i32 index, const RowJob& job);
  // The round of sequence `index`, which has room for its new tokens.
  void verify(int worker, Sequence& sequence, const BatchDrafts& drafts, Verification mode,
              i32 index);

 private:
  // Tells the first head among some rows which of them are its own.
  template <class RowAt>
  static void expect(std::size_t n, const RowAt& row_at) {
    std::array<Logits, Head::kRowsAtOnce> own;
    std::size_t count = 0;
    for (std::size_t i = 0; i < n; ++i) {
      own[count] = row_at(i);
      count += own[count].head != nullptr && own[count].head == own[0].head ? 1 : 0;
    }
    if (count > 0) own[0].head->impl().host->expect(std::span(own).first(count));
  }

  i32 n_vocab_;
  Kernel kernel_;
  std::vector<Scratch> scratch_;  // a worker each
  Workers workers_;
};

}  // namespace tokendraw::cpu
