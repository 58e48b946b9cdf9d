// Runs many threads of control on one real thread, in a seeded, shuffled order.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace tokendraw::cuda {

class Fibers {
 public:
  // A place where a fixed number of fibers wait for each other, again and again.
  struct Barrier {
    int arrived = 0;
    std::uint64_t round = 0;
    int last_waiting = -1;  // the fiber that came last; it names the one before
  };

  Fibers();
  Fibers(const Fibers&) = delete;
  Fibers& operator=(const Fibers&) = delete;
  ~Fibers();

  // Runs body() as `count` fibers until all have returned. Throws Error where they deadlock.
  void run(int count, std::uint64_t seed, const std::function<void()>& body);

  // The rest is for the fibers themselves.
  [[nodiscard]] int current() const;
  // Lets others run first, now and then.
  void maybe_yield();
  // Returns the round that this fiber has joined.
  std::uint64_t arrive(Barrier& barrier, int n_threads);
  void wait(Barrier& barrier, std::uint64_t round);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tokendraw::cuda
