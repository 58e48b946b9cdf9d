#include "timing/one_read.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "timing/one_read.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tokendraw::tools::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

std::uint8_t largest_byte(const std::uint8_t* bytes, std::size_t size) {
  const hn::ScalableTag<std::uint8_t> d;
  const std::size_t lanes = hn::Lanes(d);
  auto a = hn::Zero(d);
  auto b = hn::Zero(d);
  std::size_t i = 0;
  for (; i + 4 * lanes <= size; i += 4 * lanes) {
    a = hn::Max(a, hn::Max(hn::LoadU(d, bytes + i), hn::LoadU(d, bytes + i + lanes)));
    b = hn::Max(b,
                hn::Max(hn::LoadU(d, bytes + i + 2 * lanes), hn::LoadU(d, bytes + i + 3 * lanes)));
  }
  // Highway 1.0 cannot reduce a wide vector of bytes.
  HWY_ALIGN std::uint8_t last[hn::MaxLanes(d)];
  hn::Store(hn::Max(a, b), d, last);
  std::uint8_t largest = 0;
  for (std::size_t lane = 0; lane < lanes; ++lane) largest = HWY_MAX(largest, last[lane]);
  for (; i < size; ++i) largest = HWY_MAX(largest, bytes[i]);
  return largest;
}

}  // namespace tokendraw::tools::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tokendraw::tools {

HWY_EXPORT(largest_byte);

Contender one_read(const Rows& rows, std::size_t n_vocab) {
  return {.step =
              [&rows, size = n_vocab * size_of(rows.type())](std::size_t row) {
                [[maybe_unused]] const volatile std::uint8_t used =
                    HWY_DYNAMIC_DISPATCH(largest_byte)(rows.data<std::uint8_t>(row), size);
              },
          .rows = &rows};
}

}  // namespace tokendraw::tools
#endif
