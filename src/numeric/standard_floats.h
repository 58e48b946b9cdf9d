// A host program may flush subnormal numbers to zero, round in another direction or trap, as
// PyTorch's set_flush_denormal and any library linked with -ffast-math do. None of that may change
// a token, so each entry point that computes holds a StandardFloats.
#pragma once

#include <cfenv>
#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace tokendraw {

// Gives this thread IEEE 754's default arithmetic for as long as it lives. Where the thread has
// that already, it costs one read of a register.
class StandardFloats {
 public:
  StandardFloats() {
    if (host_ != kStandard) write(kStandard);
  }
  StandardFloats(const StandardFloats&) = delete;
  StandardFloats& operator=(const StandardFloats&) = delete;
  ~StandardFloats() {
    if (host_ != kStandard) write(host_);
  }

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t kStandard = 0x1F80;
  // The low six bits of MXCSR only record what has happened.
  static std::uint64_t read() { return _mm_getcsr() & ~0x3FU; }
  static void write(std::uint64_t control) { _mm_setcsr(static_cast<unsigned>(control)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kStandard = 0;
  static std::uint64_t read() {
    std::uint64_t control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    return control;
  }
  static void write(std::uint64_t control) {
    asm volatile("msr fpcr, %0" ::"r"(control) : "memory");
  }
#else
  static constexpr std::uint64_t kStandard = FE_TONEAREST;
  static std::uint64_t read() { return std::fegetround(); }
  static void write(std::uint64_t control) { std::fesetround(static_cast<int>(control)); }
#endif

  std::uint64_t host_ = read();
};

}  // namespace tokendraw
