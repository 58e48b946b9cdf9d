// The one-thread team, with its loops compiled for a vector target. The shared code's loop bodies
// are inlined into them, so the compiler vectorises each for that target.
#if defined(TOKENDRAW_CPU_TEAM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_TEAM_INL_H
#undef TOKENDRAW_CPU_TEAM_INL_H
#else
#define TOKENDRAW_CPU_TEAM_INL_H
#endif

#include <hwy/highway.h>

#include "cpu/scratch.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

struct Team : SoloTeam {
  const hwy::Sorter* sorter;

  template <class Body>
  HWY_FLATTEN static void each(i32 n, Body body) {
    Body local = body;  // nothing can alias a copy, so its captures stay in registers
    for (i32 i = 0; i < n; ++i) local(i);
  }

  template <class Accumulator, class Body>
  HWY_FLATTEN static Accumulator fold(i32 n, Accumulator start, Body body) {
    Body local = body;
    Accumulator accumulator = start;
    for (i32 i = 0; i < n; ++i) local(accumulator, i);
    return Accumulator(accumulator);
  }

  template <class Test, class Body>
  HWY_FLATTEN static void each_where(i32 n, Test test, Body body) {
    constexpr i32 kRun = 512;
    const hn::CappedTag<std::uint8_t, 64> bytes;
    const Test local_test = test;
    Body local = body;
    HWY_ALIGN_MAX std::uint8_t passed[kRun];
    for (i32 base = 0; base < n; base += kRun) {
      const i32 size = lesser(n - base, kRun);
      for (i32 i = 0; i < size; ++i) passed[i] = local_test(base + i) ? 1 : 0;
      for (i32 i = size; i % 64 != 0; ++i) passed[i] = 0;
      for (i32 at = 0; at < size; at += 64) {
        u64 bits = 0;
        for (std::size_t i = 0; i < 64; i += hn::Lanes(bytes)) {
          u64 part = 0;
          const auto set = hn::Ne(hn::Load(bytes, passed + at + i), hn::Zero(bytes));
          hn::StoreMaskBits(bytes, set, reinterpret_cast<std::uint8_t*>(&part));
          bits |= part << i;
        }
        for (; bits != 0; bits &= bits - 1) local(base + at + lowest_bit(bits));
      }
    }
  }

  template <class T>
  void sort(T* keys, i32 n) const {
    if (n > 1) (*sorter)(keys, static_cast<std::size_t>(n), hwy::SortDescending());
  }

  template <class Work>
  auto narrowed(Work work) {
    return work(*this);
  }
};

}  // namespace tokendraw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
