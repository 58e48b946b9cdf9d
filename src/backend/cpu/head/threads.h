// The threads that share a head's step.
#pragma once

#include "backend/cpu/workers.h"
#include "numeric/portable.h"

namespace tokendraw::cpu {

// ggml and PyTorch run their models on OpenMP's threads, which go on spinning for a while after
// each product. Threads of our own would have to wake up, and then fight those for the cores. So in
// a process that has OpenMP, a step borrows its threads.
class StepThreads {
 public:
  explicit StepThreads(i32 count);

  [[nodiscard]] i32 count() const { return count_; }

  // Calls work(thread, item) once for each item. It must not throw.
  template <class Work>
  void run(i32 n_items, const Work& work) {
    if (count_ == 1 || n_items < 2 || !can_borrow()) return own_.run(n_items, work);
    std::atomic<i32> next_thread = 0;
    std::atomic<i32> next_item = 0;
    auto drain = [&] {
      const i32 thread = next_thread++;
      for (i32 item = next_item++; item < n_items; item = next_item++) work(thread, item);
    };
    parallel_([](void* task) { (*static_cast<decltype(drain)*>(task))(); }, &drain, count_, 0);
  }

 private:
  // GOMP_parallel, which LLVM's and Intel's libraries have too.
  using Parallel = void (*)(void (*task)(void*), void* data, unsigned n_threads, unsigned flags);

  [[nodiscard]] bool can_borrow() const;

  i32 count_;
  Parallel parallel_;
  Workers own_;
};

}  // namespace tokendraw::cpu
