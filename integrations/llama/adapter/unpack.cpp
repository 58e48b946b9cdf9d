#include "adapter/unpack.h"

#include <cstddef>

#include "numeric/weight.h"

// One target for each width.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | (HWY_NEON << 1) | HWY_EMU128 | HWY_SCALAR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "adapter/unpack.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle): it includes this file again
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tokendraw::llama::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

static_assert(sizeof(llama_token_data) == 12 && offsetof(llama_token_data, logit) == 4);

using Words = hn::ScalableTag<std::int32_t>;
using Floats = hn::ScalableTag<float>;

// An array too large for the caches arrives sooner when it is asked for this many entries ahead.
constexpr std::size_t kAhead = 256;

HWY_INLINE void prefetch_vector(const llama_token_data* entries) {
  for (std::size_t byte = 0; byte < hn::Lanes(Words()) * sizeof *entries; byte += 64) {
    hwy::Prefetch(reinterpret_cast<const char*>(entries) + byte);
  }
}

// From the end, which the host wrote last and is still in the cache.
bool unpack(const llama_token_data* entries, std::size_t size, float* logits) {
  const std::size_t lanes = hn::Lanes(Words());
  for (; size % lanes != 0; --size) {
    if (entries[size - 1].id != static_cast<llama_token>(size - 1)) return false;
    logits[size - 1] = entries[size - 1].logit;
  }
  auto expected = hn::Iota(Words(), static_cast<std::int32_t>(size));
  auto misplaced = hn::Zero(Words());
  while (size > 0) {
    size -= lanes;
    if (size >= kAhead) prefetch_vector(entries + size - kAhead);
    expected = hn::Sub(expected, hn::Set(Words(), static_cast<std::int32_t>(lanes)));
    hn::Vec<Words> id, logit, probability;
    hn::LoadInterleaved3(Words(), &entries[size].id, id, logit, probability);
    hn::StoreU(hn::BitCast(Floats(), logit), Floats(), logits + size);
    misplaced = hn::Or(misplaced, hn::Xor(id, expected));
  }
  return hn::AllTrue(Words(), hn::Eq(misplaced, hn::Zero(Words())));
}

std::size_t above(float floor, std::span<const llama_token_data> entries, std::size_t next,
                  std::size_t enough, std::vector<Token>& found) {
  const std::size_t lanes = hn::Lanes(Words());
  found.resize(enough + lanes);
  Token* const out = found.data();
  std::size_t count = 0;
  auto index = hn::Iota(Words(), static_cast<std::int32_t>(next));
  for (; next + lanes <= entries.size() && count < enough; next += lanes) {
    if (next + kAhead + lanes <= entries.size()) prefetch_vector(&entries[next + kAhead]);
    hn::Vec<Words> id, logit, probability;
    hn::LoadInterleaved3(Words(), &entries[next].id, id, logit, probability);
    const auto low = hn::Le(hn::BitCast(Floats(), logit), hn::Set(Floats(), floor));
    const auto listed = hn::Not(hn::And(hn::RebindMask(Words(), low), hn::Eq(id, index)));
    if (HWY_UNLIKELY(!hn::AllFalse(Words(), listed))) {
      hn::StoreU(hn::Compress(index, listed), Words(), out + count);
      count += hn::CountTrue(Words(), listed);
    }
    index = hn::Add(index, hn::Set(Words(), static_cast<std::int32_t>(lanes)));
  }
  for (; next < entries.size() && count < enough; ++next) {
    const auto id = static_cast<Token>(next);
    if (!(entries[next].logit <= floor) || entries[next].id != id) out[count++] = id;
  }
  found.resize(count);
  return next;
}

HWY_FLATTEN std::size_t pack(const float* logits, std::size_t size, Candidate best,
                             llama_token_data* entries) {
  constexpr std::size_t kBatch = 1024;
  HWY_ALIGN float live[kBatch + HWY_LANES(float)];
  HWY_ALIGN std::int32_t ids[kBatch + HWY_LANES(float)];
  const Weigher weigher(best.logit, Temperature());
  const std::size_t lanes = hn::Lanes(Floats());
  std::size_t total = 0;
  for (std::size_t i = 0; i < size;) {
    std::size_t count = 0;
    for (; i + lanes <= size && count + lanes <= kBatch; i += lanes) {
      const auto value = hn::LoadU(Floats(), logits + i);
      const auto is_live = hn::Gt(value, hn::Set(Floats(), -kInfinity));
      const auto id = hn::Iota(Words(), static_cast<std::int32_t>(i));
      hn::StoreU(hn::Compress(value, is_live), Floats(), live + count);
      hn::StoreU(hn::Compress(id, hn::RebindMask(Words(), is_live)), Words(), ids + count);
      count += hn::CountTrue(Floats(), is_live);
    }
    for (; i < size && i + lanes > size; ++i) {
      live[count] = logits[i];
      ids[count] = static_cast<std::int32_t>(i);
      count += logits[i] > -kInfinity ? 1 : 0;
    }
    for (std::size_t j = 0; j < count; ++j) {
      const float weight = weigher.exponent(live[j]) > kLeastExponent ? weigher.weight(live[j]) : 0;
      entries[total + j] = {ids[j], live[j], weight * best.probability};
    }
    total += count;
  }
  return total;
}

}  // namespace tokendraw::llama::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tokendraw::llama {

HWY_EXPORT(unpack);
HWY_EXPORT(above);
HWY_EXPORT(pack);

bool unpack_in_order(std::span<const llama_token_data> entries, float* logits) {
  return HWY_DYNAMIC_DISPATCH(unpack)(entries.data(), entries.size(), logits);
}

std::size_t list_above(float floor, std::span<const llama_token_data> entries, std::size_t next,
                       std::size_t enough, std::vector<Token>& found) {
  return HWY_DYNAMIC_DISPATCH(above)(floor, entries, next, enough, found);
}

std::size_t pack_survivors(std::span<const float> logits, const Candidate& best,
                           llama_token_data* entries) {
  return HWY_DYNAMIC_DISPATCH(pack)(logits.data(), logits.size(), best, entries);
}

}  // namespace tokendraw::llama
#endif
