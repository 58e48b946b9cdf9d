#include "output_layer/q8_0.h"

#include <ggml.h>

#include "adapter/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "output_layer/q8_0.cpp"
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle): it includes this file again
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tokendraw::llama::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

struct Block {
  ggml_fp16_t step;
  std::int8_t codes[32];
};

void decode(const void* row, float* HWY_RESTRICT weights, std::int64_t width) {
  const hn::CappedTag<float, 32> floats;
  const hn::Rebind<std::int8_t, decltype(floats)> bytes;
  const hn::RebindToSigned<decltype(floats)> words;
  const auto* block = static_cast<const Block*>(row);
  for (const float* end = weights + width; weights < end; weights += 32, ++block) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    const auto step = hn::Set(floats, _cvtsh_ss(block->step));
#else
    const auto step = hn::Set(floats, ggml_fp16_to_fp32(block->step));
#endif
    for (std::size_t i = 0; i < 32; i += hn::Lanes(floats)) {
      const auto codes = hn::PromoteTo(words, hn::LoadU(bytes, block->codes + i));
      hn::StoreU(hn::Mul(hn::ConvertTo(floats, codes), step), floats, weights + i);
    }
  }
}

}  // namespace tokendraw::llama::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tokendraw::llama {

HWY_EXPORT(decode);

void decode_q8_0(const void* row, float* weights, std::int64_t width) {
  HWY_DYNAMIC_DISPATCH(decode)(row, weights, width);
}

}  // namespace tokendraw::llama
#endif
