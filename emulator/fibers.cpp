#include "emulator/fibers.h"

#include <boost/context/fiber.hpp>
#include <random>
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
    const Barrier* barrier = nullptr;
    std::uint64_t round = 0;
  };

  std::vector<Fiber> fibers;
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
  std::vector<int> left;
  for (self.current = 0; self.current < count; ++self.current) {
    left.push_back(self.current);
    Impl::Fiber& fiber = self.running();
    fiber.barrier = nullptr;
    fiber.suspended = {std::allocator_arg, LentStack{fiber.stack.data()},
                       [&](boost::context::fiber&& from) {
                         self.enter_from(std::move(from));
                         body();
                         return self.leave();
                       }};
  }
  while (!left.empty()) {
    for (std::size_t i = left.size(); i > 1; --i) std::swap(left[i - 1], left[self.random() % i]);
    bool progressed = false;
    for (const int index : left) {
      self.current = index;
      Impl::Fiber& fiber = self.running();
      if (fiber.barrier != nullptr && fiber.barrier->round == fiber.round) continue;
      fiber.barrier = nullptr;
      progressed = true;
      self.resume(fiber);
    }
    if (!progressed) {
      self.fibers.clear();
      throw Error("cuda-emulated: threads wait at a barrier that the others never reach");
    }
    std::erase_if(
        left, [&](int index) { return !self.fibers[static_cast<std::size_t>(index)].suspended; });
  }
}

int Fibers::current() const { return impl_->current; }

void Fibers::maybe_yield() {
  if (impl_->random() % 8 == 0) impl_->yield();
}

std::uint64_t Fibers::arrive(Barrier& barrier, int n_threads) {
  const std::uint64_t round = barrier.round;
  if (++barrier.arrived == n_threads) barrier = {0, round + 1};
  return round;
}

void Fibers::wait(const Barrier& barrier, std::uint64_t round) {
  if (barrier.round != round) return;
  Impl::Fiber& fiber = impl_->running();
  fiber.barrier = &barrier;
  fiber.round = round;
  impl_->yield();
}

}  // namespace tokendraw::cuda
