// macOS declares ucontext only for this standard.
#ifdef __APPLE__
#define _XOPEN_SOURCE 700
#define _DARWIN_C_SOURCE
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
#endif
// The fortified longjmp takes a jump to another stack for corruption.
#undef _FORTIFY_SOURCE

#include "cuda/fibers.h"

#include <setjmp.h>  // NOLINT(modernize-deprecated-headers): for POSIX's _setjmp
#include <ucontext.h>

#include <random>
#include <vector>

#include "sequence/buffer.h"
#include "tokendraw/types.h"

// The address sanitizer must be told of each change of stack.
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define TD_ADDRESS_SANITIZER
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(TD_ADDRESS_SANITIZER)
#include <sanitizer/common_interface_defs.h>
#define TD_SANITIZER(call) call
#else
#define TD_SANITIZER(call)
#endif

// The address sanitizer intercepts _longjmp, to make a system call and forget the stack's guards.
// It leaves the compiler's own jump alone, which Clang has on few processors.
#ifdef __x86_64__
#define TD_SETJMP(place) __builtin_setjmp(reinterpret_cast<void**>(place))
#define TD_LONGJMP(place) __builtin_longjmp(reinterpret_cast<void**>(place), 1)
#else
#define TD_SETJMP(place) _setjmp(place)
#define TD_LONGJMP(place) _longjmp(place, 1)
#endif

namespace tokendraw::cuda {

struct Fibers::Impl {
  static constexpr std::size_t kStackBytes = std::size_t{256} << 10;

  // A fiber starts through ucontext, and from then on switches by longjmp, which makes no system
  // call. It outlives a run, and waits for the next.
  struct Fiber {
    Buffer memory;
    const void* stack = nullptr;
    std::size_t stack_bytes = 0;
    jmp_buf resume{};
    bool started = false;
    bool done = false;
    const Barrier* barrier = nullptr;
    std::uint64_t round = 0;
  };

  static inline thread_local Impl* starting = nullptr;

  std::vector<std::unique_ptr<Fiber>> fibers;
  Fiber scheduler;
  int current = 0;
  const std::function<void()>* body = nullptr;
  std::mt19937_64 random;  // NOLINT(bugprone-random-generator-seed): each run seeds it

  Fiber& running() { return *fibers[static_cast<std::size_t>(current)]; }

  static void entry() {
    Impl& self = *starting;
    TD_SANITIZER(__sanitizer_finish_switch_fiber(nullptr, &self.scheduler.stack,
                                                 &self.scheduler.stack_bytes));
    while (true) {
      (*self.body)();
      self.running().done = true;
      self.switch_to(self.running(), self.scheduler);
    }
  }

  // It never returns, so a sanitizer's guards on its frame would stay.
  __attribute__((noinline, no_sanitize("address"))) void start(Fiber& fiber) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {};
    context.uc_stack.ss_sp = fiber.memory.data();
    context.uc_stack.ss_size = kStackBytes;
    context.uc_link = nullptr;
    makecontext(&context, entry, 0);
    fiber.started = true;
    starting = this;
    setcontext(&context);
  }

  // NOLINTBEGIN(modernize-avoid-setjmp-longjmp): no frame is unwound, each is resumed later
  __attribute__((noinline, no_sanitize("address"))) static void resume(Fiber& fiber) {
    TD_LONGJMP(fiber.resume);
  }

  __attribute__((noinline, no_sanitize("address"))) void switch_to(Fiber& from, Fiber& to) {
    [[maybe_unused]] void* fake_stack = nullptr;
    if (TD_SETJMP(from.resume) == 0) {
      TD_SANITIZER(__sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes));
      if (&to != &scheduler && !to.started) start(to);
      resume(to);
    }
    TD_SANITIZER(
        __sanitizer_finish_switch_fiber(fake_stack, &to == &scheduler ? &scheduler.stack : nullptr,
                                        &to == &scheduler ? &scheduler.stack_bytes : nullptr));
  }
  // NOLINTEND(modernize-avoid-setjmp-longjmp)

  void reserve(std::size_t count) {
    while (fibers.size() < count) {
      auto fiber = std::make_unique<Fiber>();
      fiber->memory = Buffer(kStackBytes);
      fiber->stack = fiber->memory.data();
      fiber->stack_bytes = kStackBytes;
      fibers.push_back(std::move(fiber));
    }
  }
};

Fibers::Fibers() : impl_(std::make_unique<Impl>()) {}
Fibers::~Fibers() = default;

void Fibers::run(int count, std::uint64_t seed, const std::function<void()>& body) {
  Impl& self = *impl_;
  self.reserve(static_cast<std::size_t>(count));
  self.body = &body;
  self.random.seed(seed);
  std::vector<int> left(static_cast<std::size_t>(count));
  for (self.current = 0; self.current < count; ++self.current) {
    left[static_cast<std::size_t>(self.current)] = self.current;
    self.running().done = false;
    self.running().barrier = nullptr;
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
      self.switch_to(self.scheduler, fiber);
    }
    if (!progressed) {
      self.fibers.clear();
      throw Error("cuda-emulated: threads wait at a barrier that the others never reach");
    }
    std::erase_if(left,
                  [&](int index) { return self.fibers[static_cast<std::size_t>(index)]->done; });
  }
}

int Fibers::current() const { return impl_->current; }

void Fibers::maybe_yield() {
  if (impl_->random() % 8 == 0) impl_->switch_to(impl_->running(), impl_->scheduler);
}

std::uint64_t Fibers::arrive(Barrier& barrier, int members) {
  const std::uint64_t round = barrier.round;
  if (++barrier.arrived == members) barrier = {0, round + 1};
  return round;
}

void Fibers::wait(const Barrier& barrier, std::uint64_t round) {
  if (barrier.round != round) return;
  Impl::Fiber& fiber = impl_->running();
  fiber.barrier = &barrier;
  fiber.round = round;
  impl_->switch_to(fiber, impl_->scheduler);
}

}  // namespace tokendraw::cuda
