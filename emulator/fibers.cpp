#include "emulator/fibers.h"

#include <boost/context/fiber.hpp>
#include <random>
#include <utility>
#include <vector>

#include "sequence/buffer.h"
#include "tokendraw/types.h"

// The address sanitizer must be told of each change of stack.
#ifdef TOKENDRAW_ADDRESS_SANITIZER
#include <sanitizer/common_interface_defs.h>
#define TD_SANITIZER(call) call
#else
#define TD_SANITIZER(call)
#endif

namespace tokendraw::cuda {
namespace {

constexpr std::size_t kStackBytes = std::size_t{256} << 10;

// Gives Boost a stack that outlives the fiber, so that the next run can use it again.
struct LentStack {
  std::byte* memory;

  [[nodiscard]] boost::context::stack_context allocate() const {
    boost::context::stack_context stack;
    stack.size = kStackBytes;
    stack.sp = memory + kStackBytes;
    return stack;
  }
  void deallocate(boost::context::stack_context& /*stack*/) const {}
};

}  // namespace

struct Fibers::Impl {
  struct Fiber {
    Buffer stack{kStackBytes};
    boost::context::fiber suspended;  // empty while it runs, and once it has returned
    int earlier_waiting = -1;         // at the same barrier
  };

  std::vector<Fiber> fibers;
  std::vector<int> ready;
  int current = 0;
  boost::context::fiber scheduler;  // while a fiber runs
  const void* scheduler_stack = nullptr;
  std::size_t scheduler_stack_bytes = 0;
  std::mt19937_64 random;  // NOLINT(bugprone-random-generator-seed): each run seeds it

  Fiber& running() { return fibers[static_cast<std::size_t>(current)]; }

  void resume(Fiber& fiber) {
    // The sanitizer keeps the caller's locals on a stack of its own, and frees that unless it is
    // saved.
    TD_SANITIZER(void* locals = nullptr);
    TD_SANITIZER(__sanitizer_start_switch_fiber(&locals, fiber.stack.data(), kStackBytes));
    fiber.suspended = std::move(fiber.suspended).resume();
    TD_SANITIZER(__sanitizer_finish_switch_fiber(locals, nullptr, nullptr));
  }

  void enter_from(boost::context::fiber&& from) {
    TD_SANITIZER(
        __sanitizer_finish_switch_fiber(nullptr, &scheduler_stack, &scheduler_stack_bytes));
    scheduler = std::move(from);
  }

  boost::context::fiber leave() {
    TD_SANITIZER(__sanitizer_start_switch_fiber(nullptr, scheduler_stack, scheduler_stack_bytes));
    return std::move(scheduler);
  }

  void yield() { enter_from(leave().resume()); }
};

Fibers::Fibers() : impl_(std::make_unique<Impl>()) {}
Fibers::~Fibers() = default;

void Fibers::run(int count, std::uint64_t seed, const std::function<void()>& body) {
  Impl& self = *impl_;
  while (std::ssize(self.fibers) < count) self.fibers.emplace_back();
  self.random.seed(seed);
  self.ready.clear();
  for (self.current = 0; self.current < count; ++self.current) {
    self.ready.push_back(self.current);
    Impl::Fiber& fiber = self.running();
    fiber.suspended = {std::allocator_arg, LentStack{fiber.stack.data()},
                       [&](boost::context::fiber&& from) {
                         self.enter_from(std::move(from));
                         body();
                         return self.leave();
                       }};
  }
  int n_left = count;
  while (!self.ready.empty()) {
    std::swap(self.ready.back(), self.ready[self.random() % self.ready.size()]);
    self.current = self.ready.back();
    self.ready.pop_back();
    self.resume(self.running());
    if (!self.running().suspended) --n_left;
  }
  if (n_left == 0) return;
  self.fibers.clear();
  throw Error("cuda-emulated: threads wait at a barrier that the others never reach");
}

int Fibers::current() const { return impl_->current; }

void Fibers::maybe_yield() {
  if (impl_->random() % 8 != 0) return;
  impl_->ready.push_back(impl_->current);
  impl_->yield();
}

std::uint64_t Fibers::arrive(Barrier& barrier, int n_threads) {
  const std::uint64_t round = barrier.round;
  if (++barrier.arrived < n_threads) return round;
  for (int index = barrier.last_waiting; index >= 0;
       index = impl_->fibers[static_cast<std::size_t>(index)].earlier_waiting) {
    impl_->ready.push_back(index);
  }
  barrier = {.round = round + 1};
  return round;
}

void Fibers::wait(Barrier& barrier, std::uint64_t round) {
  if (barrier.round != round) return;
  impl_->running().earlier_waiting = std::exchange(barrier.last_waiting, impl_->current);
  impl_->yield();
}

}  // namespace tokendraw::cuda
