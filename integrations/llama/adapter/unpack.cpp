#include "adapter/unpack.h"

#include <cstddef>

// The pass is bound by memory, so one target for each width is enough.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | (HWY_NEON << 1) | HWY_EMU128 | HWY_SCALAR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "adapter/unpack.cpp"
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle): it includes this file again
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tokendraw::llama::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

static_assert(sizeof(llama_token_data) == 12 && offsetof(llama_token_data, logit) == 4);

bool unpack(const llama_token_data* entries, std::size_t size, float* logits) {
  const hn::ScalableTag<std::int32_t> words;
  const hn::RebindToFloat<decltype(words)> floats;
  const std::size_t lanes = hn::Lanes(words);
  auto expected = hn::Iota(words, 0);
  auto misplaced = hn::Zero(words);
  std::size_t i = 0;
  for (; i + lanes <= size; i += lanes) {
    hn::Vec<decltype(words)> id, logit, probability;
    hn::LoadInterleaved3(words, &entries[i].id, id, logit, probability);
    hn::StoreU(hn::BitCast(floats, logit), floats, logits + i);
    misplaced = hn::Or(misplaced, hn::Xor(id, expected));
    expected = hn::Add(expected, hn::Set(words, static_cast<std::int32_t>(lanes)));
  }
  for (; i < size; ++i) {
    if (entries[i].id != static_cast<llama_token>(i)) return false;
    logits[i] = entries[i].logit;
  }
  return hn::AllTrue(words, hn::Eq(misplaced, hn::Zero(words)));
}

}  // namespace tokendraw::llama::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tokendraw::llama {

HWY_EXPORT(unpack);

bool unpack_in_order(std::span<const llama_token_data> entries, float* logits) {
  return HWY_DYNAMIC_DISPATCH(unpack)(entries.data(), entries.size(), logits);
}

}  // namespace tokendraw::llama
#endif
