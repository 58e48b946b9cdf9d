#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace tokendraw::cpu {

// Threads that wait to share out a batch's rows. Running a batch allocates nothing. The caller does
// a batch alone where, by the last one, that is quicker than waking the others. A forked process
// starts threads of its own when it first needs them.
class Workers {
 public:
  // `count` includes the caller, which is worker 0.
  explicit Workers(int count);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  // Calls work(worker, item) once for each item. It must not throw, unless there is one worker.
  template <class Work>
  void run(std::size_t n_items, const Work& work) {
    run(n_items, &work, [](const void* context, int worker, std::size_t item) {
      (*static_cast<const Work*>(context))(worker, item);
    });
  }

 private:
  using Call = void (*)(const void* context, int worker, std::size_t item);

  void run(std::size_t n_items, const void* context, Call call);
  void serve(int worker);
  // Returns how many items it took.
  std::size_t drain(int worker);
  void drain_timed();
  void start();
  void stop();
  [[nodiscard]] bool was_forked() const;
  void forget_threads();

  std::mutex mutex_;
  std::condition_variable opened_;
  std::uint64_t batch_ = 0;  // counts batches, so that a worker joins each at most once
  bool open_ = false;
  bool stopping_ = false;
  std::atomic<int> busy_ = 0;

  const void* context_ = nullptr;
  Call call_ = nullptr;
  std::size_t n_items_ = 0;
  std::atomic<std::size_t> next_item_ = 0;
  std::chrono::duration<double> item_time_ = std::chrono::seconds(1);
  std::vector<std::thread> threads_;
  int process_ = 0;  // that started them
};

}  // namespace tokendraw::cpu
