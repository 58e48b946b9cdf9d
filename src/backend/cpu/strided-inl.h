// The one read of a row whose logits lie apart, such as those in an array of records.
#if defined(TOKENDRAW_CPU_STRIDED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_STRIDED_INL_H
#undef TOKENDRAW_CPU_STRIDED_INL_H
#else
#define TOKENDRAW_CPU_STRIDED_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "backend/cpu/group-inl.h"
#include "tokendraw/sampler.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::cpu::HWY_NAMESPACE {

// Three vectors hold kLanes records of three words. A vector's size is no multiple of 3, so one
// field lies in different lanes of each, and two blends collect it, in a fixed but scrambled order.
struct RecordField {
  HWY_ALIGN i32 vector_of[kLanes];  // by lane
  HWY_ALIGN i32 record_of[kLanes];  // by lane
  HWY_ALIGN i32 lane_of[kLanes];    // by record

  constexpr explicit RecordField(i32 field) : vector_of(), record_of(), lane_of() {
    for (i32 record = 0; record < kLanes; ++record) {
      const i32 word = 3 * record + field;
      vector_of[word % kLanes] = word / kLanes;
      record_of[word % kLanes] = record;
      lane_of[record] = word % kLanes;
    }
  }

  [[nodiscard]] HWY_INLINE hn::Vec<Ints> of(const Token* words) const {
    const Ints d;
    const auto from = hn::Load(d, vector_of);
    const auto later = hn::IfThenElse(hn::Eq(from, hn::Set(d, 1)), hn::LoadU(d, words + kLanes),
                                      hn::LoadU(d, words + i64{2} * kLanes));
    return hn::IfThenElse(hn::Eq(from, hn::Zero(d)), hn::LoadU(d, words), later);
  }
};

// Reads whole groups of records of three words that start with an id and an f32 logit, as
// llama.cpp's do. It starts at the end, which the caller wrote last and which is still in the
// cache. Returns whether each id is its index.
template <bool kCopies>
HWY_NOINLINE bool scan_records(const Token* records, i32 n_groups, float* HWY_RESTRICT maxima,
                               float* HWY_RESTRICT copy) {
  static constexpr RecordField kId(0);
  static constexpr RecordField kLogit(1);
  constexpr i32 kGroupWords = 3 * kGroupSize;
  constexpr i32 kGroupsAhead = 8;  // an array too large for the caches arrives sooner for this
  const Ints ints;
  const Floats d;
  const auto unscrambled = hn::SetTableIndices(d, kLogit.lane_of);
  auto expected = hn::Add(hn::Load(ints, kId.record_of), hn::Set(ints, n_groups * kGroupSize));
  auto misplaced = hn::Zero(ints);
  for (i32 group = n_groups - 1; group >= 0; --group) {
    const Token* words = records + i64{group} * kGroupWords;
    const Token* ahead = group >= kGroupsAhead ? words - i64{kGroupsAhead} * kGroupWords : words;
    auto most = hn::Set(d, -kInfinity);
    auto numbers = hn::Eq(most, most);
    HWY_UNROLL(4)
    for (i64 i = kGroupSize - kLanes; i >= 0; i -= kLanes) {
      for (i32 word = 3 * kLanes - 1; word >= 0; word -= 16) hwy::Prefetch(ahead + 3 * i + word);
      const auto logit = hn::BitCast(d, kLogit.of(words + 3 * i));
      expected = hn::Sub(expected, hn::Set(ints, kLanes));
      misplaced = hn::Or(misplaced, hn::Xor(kId.of(words + 3 * i), expected));
      most = hn::Max(most, logit);
      numbers = hn::And(numbers, hn::Eq(logit, logit));
      if (kCopies) {
        hn::Store(hn::TableLookupLanes(logit, unscrambled), d, copy + i64{group} * kGroupSize + i);
      }
    }
    maxima[group] =
        hn::AllTrue(d, numbers) ? hn::GetLane(hn::MaxOfLanes(d, most)) : kUnknownMaximum;
  }
  return hn::AllTrue(ints, hn::Eq(misplaced, hn::Zero(ints)));
}

// Fills source.maxima, or returns false where the row has ids that are not its indices. Unless the
// row may stay in place, it becomes a dense copy in the overlay, which later passes read faster.
inline bool scan_strided(const Logits& logits, bool may_stay, Source& source) {
  const i32 size = static_cast<i32>(lesser<std::size_t>(logits.size, source.n_vocab));
  const auto is_in_place = [&](i32 i) {
    return logits.ids == nullptr || logits.ids[i64{i} * logits.stride] == i;
  };
  if (size == 0 || !is_in_place(size - 1)) return false;
  const bool are_records = logits.stride == 3 && logits.type == DType::f32 &&
                           logits.ids != nullptr && logits.data == logits.ids + 1;
  // In a small row, even a few groups are a large share.
  constexpr i32 kLeastInPlace = 1 << 14;
  const bool copies = !may_stay || size < kLeastInPlace || !are_records || size < source.n_vocab ||
                      source.mask != nullptr;
  // The last record may end after its logit, so its group is left to the loop below.
  const i32 n_scanned = are_records ? (size - 1) / kGroupSize : 0;
  if (!(copies ? scan_records<true> : scan_records<false>)(logits.ids, n_scanned, source.maxima,
                                                           source.overlay))
    return false;
  for (i32 i = n_scanned * kGroupSize; i < size; ++i) {
    if (!is_in_place(i)) return false;
    source.overlay[i] = element(logits.data, logits.type, i64{i} * logits.stride);
  }
  std::fill(source.overlay + size, source.overlay + source.n_vocab, -kInfinity);

  // An edit writes to the overlay too. It then replaces a logit that nothing reads again.
  source.data = copies ? source.overlay : logits.data;
  source.type = DType::f32;
  source.stride = copies ? 1 : logits.stride;
  HWY_ALIGN float buffer[kGroupSize];
  for (i32 group = source.mask != nullptr ? 0 : n_scanned; group < source.n_groups(); ++group) {
    source.maxima[group] = maximum_of(load_group(source, group, buffer));
  }
  return true;
}

}  // namespace tokendraw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
