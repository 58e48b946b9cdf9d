#include "cpu/workers.h"

namespace tokendraw::cpu {

Workers::Workers(int count) {
  try {
    threads_.reserve(static_cast<std::size_t>(count - 1));
    for (int worker = 1; worker < count; ++worker)
      threads_.emplace_back([this, worker] { serve(worker); });
  } catch (...) {
    stop();
    throw;
  }
}

Workers::~Workers() { stop(); }

void Workers::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  opened_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::run(std::size_t n_items, const void* context, Call call) {
  context_ = context;
  call_ = call;
  n_items_ = n_items;
  next_item_ = 0;
  if (threads_.empty() || n_items < 2) {
    drain(0);
    return;
  }
  {
    const std::scoped_lock lock(mutex_);
    ++batch_;
    open_ = true;
  }
  opened_.notify_all();
  drain(0);
  // Closing first means that the caller never waits for a worker that has not woken yet.
  {
    const std::scoped_lock lock(mutex_);
    open_ = false;
  }
  while (busy_ != 0) std::this_thread::yield();
}

void Workers::serve(int worker) {
  for (std::uint64_t joined = 0;;) {
    {
      std::unique_lock lock(mutex_);
      opened_.wait(lock, [&] { return stopping_ || (open_ && batch_ != joined); });
      if (stopping_) return;
      joined = batch_;
      ++busy_;
    }
    drain(worker);
    --busy_;
  }
}

void Workers::drain(int worker) {
  for (std::size_t item = next_item_++; item < n_items_; item = next_item_++)
    call_(context_, worker, item);
}

}  // namespace tokendraw::cpu
