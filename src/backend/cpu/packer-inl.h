// Packs the tokens that a pass wants from its open groups, a batch at a time.
#if defined(TOKENDRAW_CPU_PACKER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_PACKER_INL_H
#undef TOKENDRAW_CPU_PACKER_INL_H
#else
#define TOKENDRAW_CPU_PACKER_INL_H
#endif

#include <hwy/highway.h>

#include <span>
#include <type_traits>

#include "backend/cpu/group-inl.h"
#include "backend/cpu/scratch.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::cpu::HWY_NAMESPACE {

// Of 64 values numbered from `first`: those above the edge or NaN, and those at it up to `last`.
HWY_INLINE u64 chosen_from(const float* values, i32 first, float edge, i64 last) {
  const auto edges = hn::Set(Floats(), edge);
  const u64 reach =
      ~lanes_where(values, [edges](auto value) HWY_ATTR { return hn::Lt(value, edges); });
  if (reach == 0 || last - first >= kGroupSize - 1) return reach;
  const u64 tied =
      lanes_where(values, [edges](auto value) HWY_ATTR { return hn::Eq(value, edges); });
  return reach & ~(last < first ? tied : tied & (~u64{1} << (last - first)));
}

// Writes the chosen tokens' values to `values` and their numbers to `numbers`, either of which may
// be nullptr, and returns how many they are. It may write a whole group.
template <class Values, class Numbers>
HWY_INLINE i32 pack(u64 chosen, const float* group, i32 first, Values values, Numbers numbers) {
  constexpr bool kValues = std::is_pointer_v<Values>;
  constexpr bool kNumbers = std::is_pointer_v<Numbers>;
  constexpr i32 kFew = 4;
  const i32 count = count_bits(chosen);
  if (count <= kFew) {
    // Always kFew of them, so that the loop is never mispredicted.
    for (i32 i = 0; i < kFew; ++i, chosen &= chosen - 1) {
      const i32 index = lowest_bit(chosen | u64{1} << 63);
      if constexpr (kValues) values[i] = group[index];
      if constexpr (kNumbers) numbers[i] = first + index;
    }
    return count;
  }
  const Floats d;
  const Ints di;
  for (i32 i = 0, at = 0; i < kGroupSize; i += kLanes) {
    // Not CompressStore, which Highway 1.0.3 makes slow on Zen 4.
    if constexpr (kValues)
      hn::StoreU(hn::Compress(hn::LoadU(d, group + i), lanes_of(d, chosen, i)), d, values + at);
    if constexpr (kNumbers) {
      const auto all = hn::Add(hn::Iota(di, 0), hn::Set(di, first + i));
      hn::StoreU(hn::Compress(all, lanes_of(di, chosen, i)), di, numbers + at);
    }
    at += count_bits((chosen >> i) & ((u64{1} << kLanes) - 1));
  }
  return count;
}

struct Packed {
  HWY_ALIGN float logits[kBatch + kLanes];
  HWY_ALIGN i32 ids[kBatch + kLanes];
};

class Packer {
 public:
  Packer(const Source& source, std::span<const i32> groups) : source_(&source), groups_(groups) {}

  [[nodiscard]] bool has_more() const { return !groups_.empty(); }

  // The next tokens that lie in their groups' ranges, with harmless ones up to a whole vector.
  template <class Ranges>
  HWY_NOINLINE i32 within(const Ranges ranges, Packed& packed) {
    const i32 size = fill([&](i32 group, const float* logits, i32 at) HWY_ATTR {
      return pack(members_in(ranges.in(group), logits), logits, group * kGroupSize,
                  packed.logits + at, packed.ids + at);
    });
    hn::StoreU(hn::Set(Floats(), -kInfinity), Floats(), packed.logits + size);
    hn::StoreU(hn::Zero(Ints()), Ints(), packed.ids + size);
    return size;
  }

  // The next logits that the floor admits, and -inf up to a whole group. `out` holds a batch.
  HWY_NOINLINE i32 admitted(Key floor, float* HWY_RESTRICT out) {
    const float edge = logit_of(floor);
    const i32 size = fill([&](i32 group, const float* logits, i32 at) HWY_ATTR {
      const u64 chosen = chosen_from(logits, group * kGroupSize, edge, last_id(floor));
      if (chosen != ~u64{0}) return pack(chosen, logits, 0, out + at, nullptr);
      for (i32 i = 0; i < kGroupSize; i += kLanes)
        hn::StoreU(hn::LoadU(Floats(), logits + i), Floats(), out + at + i);
      return i32{kGroupSize};
    });
    const i32 padded = ceil_div(size, kGroupSize) * kGroupSize;
    std::fill(out + size, out + padded, -kInfinity);
    return padded;
  }

 private:
  HWY_INLINE static u64 members_in(const LogitRange& range, const float* logits) {
    return lanes_where(logits, [&range](auto value) HWY_ATTR {
      const Floats d;
      const auto in_hole = hn::And(hn::Gt(value, hn::Set(d, range.hole_low)),
                                   hn::Lt(value, hn::Set(d, range.hole_high)));
      return hn::AndNot(in_hole, hn::And(hn::Ge(value, hn::Set(d, range.low)),
                                         hn::Le(value, hn::Set(d, range.high))));
    });
  }

  // take(group, its logits, the size so far) returns how many it added.
  template <class Take>
  HWY_INLINE i32 fill(Take take) {
    const Source source = *source_;
    const std::span<const i32> groups = groups_;
    HWY_ALIGN float buffer[kGroupSize];
    i32 size = 0;
    std::size_t next = 0;
    for (; next < groups.size() && size <= kBatch - kGroupSize; ++next)
      size += take(groups[next], load_group(source, groups[next], buffer), size);
    groups_ = groups.subspan(next);
    return size;
  }

  const Source* source_;
  std::span<const i32> groups_;
};

}  // namespace tokendraw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
