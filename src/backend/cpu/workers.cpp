#include "backend/cpu/workers.h"

#include <unistd.h>

#include <memory>

namespace tokendraw::cpu {

Workers::Workers(int count) : threads_(count - 1) {
  try {
    start();
  } catch (...) {
    stop();
    throw;
  }
}

Workers::~Workers() {
  if (was_forked()) forget_threads();
  stop();
}

void Workers::start() {
  if (!threads_.empty()) process_ = getpid();
  for (int worker = 0; std::thread& thread : threads_)
    thread = std::thread([this, own = ++worker] { serve(own); });
}

bool Workers::was_forked() const { return !threads_.empty() && process_ != getpid(); }

// A forked process has none of the threads, but their locks and handles still count them. Joining
// or destroying those would hang, so fresh ones are made over them.
void Workers::forget_threads() {
  std::construct_at(&mutex_);
  std::construct_at(&opened_);
  for (std::thread& thread : threads_) std::construct_at(&thread);
  open_ = false;
  busy_ = 0;
}

void Workers::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  opened_.notify_all();
  for (std::thread& thread : threads_) {
    if (thread.joinable()) thread.join();
  }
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
  constexpr std::chrono::microseconds kWorthWaking(30);
  if (item_time_ * static_cast<double>(n_items) < kWorthWaking) {
    drain_timed();
    return;
  }
  if (was_forked()) {
    forget_threads();
    start();
  }
  {
    const std::scoped_lock lock(mutex_);
    ++batch_;
    open_ = true;
  }
  opened_.notify_all();
  drain_timed();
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

std::size_t Workers::drain(int worker) {
  std::size_t taken = 0;
  for (std::size_t item = next_item_++; item < n_items_; item = next_item_++, ++taken)
    call_(context_, worker, item);
  return taken;
}

void Workers::drain_timed() {
  const auto start = std::chrono::steady_clock::now();
  if (const auto taken = static_cast<double>(drain(0)); taken > 0)
    item_time_ = (std::chrono::steady_clock::now() - start) / taken;
}

}  // namespace tokendraw::cpu
