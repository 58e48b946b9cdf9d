#include "adapter/pack.h"

#include <cmath>
#include <cstddef>

#include "adapter/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "adapter/pack.cpp"
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle): it includes this file again
#include <hwy/highway.h>
// It comes after highway.h.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace tokendraw::llama::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

static_assert(sizeof(llama_token_data) == 12 && offsetof(llama_token_data, logit) == 4);

using Words = hn::ScalableTag<std::int32_t>;
using Floats = hn::ScalableTag<float>;

HWY_FLATTEN std::size_t pack(const float* logits, std::size_t size, Candidate best,
                             llama_token_data* entries) {
  constexpr std::size_t kBatch = 1024;
  constexpr std::size_t kRoom = kBatch + 2 * HWY_LANES(float);
  HWY_ALIGN float live[kRoom] = {};
  HWY_ALIGN float probabilities[kRoom];
  HWY_ALIGN std::int32_t ids[kRoom];
  const Floats d;
  const std::size_t lanes = hn::Lanes(d);
  std::size_t total = 0;
  for (std::size_t i = 0; i < size;) {
    std::size_t count = 0;
    for (; i + lanes <= size && count + lanes <= kBatch; i += lanes) {
      const auto value = hn::LoadU(d, logits + i);
      const auto is_live = hn::Gt(value, hn::Set(d, -INFINITY));
      const auto id = hn::Iota(Words(), static_cast<std::int32_t>(i));
      hn::StoreU(hn::Compress(value, is_live), d, live + count);
      hn::StoreU(hn::Compress(id, hn::RebindMask(Words(), is_live)), Words(), ids + count);
      count += hn::CountTrue(d, is_live);
    }
    for (; i < size && i + lanes > size; ++i) {
      live[count] = logits[i];
      ids[count] = static_cast<std::int32_t>(i);
      count += logits[i] > -INFINITY ? 1 : 0;
    }
    // The best may be +inf. Far below it, the probability is 0 rather than a slow subnormal.
    const auto top = hn::Set(d, best.logit);
    const auto deepest = hn::Set(d, -70.0F);
    for (std::size_t j = 0; j < count; j += lanes) {
      const auto logit = hn::Load(d, live + j);
      const auto gap = hn::IfThenZeroElse(hn::Eq(logit, top), hn::Sub(logit, top));
      const auto probability =
          hn::Mul(hn::Exp(d, hn::Max(gap, deepest)), hn::Set(d, best.probability));
      hn::Store(hn::IfThenElseZero(hn::Gt(gap, deepest), probability), d, probabilities + j);
    }
    std::size_t j = 0;
    for (; j + lanes <= count; j += lanes) {
      hn::StoreInterleaved3(hn::Load(Words(), ids + j), hn::BitCast(Words(), hn::Load(d, live + j)),
                            hn::BitCast(Words(), hn::Load(d, probabilities + j)), Words(),
                            &entries[total + j].id);
    }
    for (; j < count; ++j) entries[total + j] = {ids[j], live[j], probabilities[j]};
    total += count;
  }
  return total;
}

}  // namespace tokendraw::llama::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tokendraw::llama {

HWY_EXPORT(pack);

std::size_t pack_survivors(std::span<const float> logits, const Candidate& best,
                           llama_token_data* entries) {
  return HWY_DYNAMIC_DISPATCH(pack)(logits.data(), logits.size(), best, entries);
}

}  // namespace tokendraw::llama
#endif
