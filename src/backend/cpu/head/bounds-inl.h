// The pass over the screen. One byte shuffle looks up four coordinates for a vector of tokens.
#if defined(TOKENDRAW_CPU_HEAD_BOUNDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_HEAD_BOUNDS_INL_H
#undef TOKENDRAW_CPU_HEAD_BOUNDS_INL_H
#else
#define TOKENDRAW_CPU_HEAD_BOUNDS_INL_H
#endif

#include <hwy/highway.h>

#include "backend/cpu/head/kernel.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The columns whose entries fit a sum of 16 bits.
inline constexpr i32 kColumnsAtOnce = 128;

// Adds the table entries of some columns, shifted left, to each token's sum.
HWY_INLINE void add_entries(const std::uint8_t* codes, const std::uint8_t* tables, i32 n_columns,
                            i32 shift, i32* HWY_RESTRICT sums) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  for (i32 column = 0; column < n_columns; ++column, codes += kGroupSize) {
    for (i32 i = 0; i < kGroupSize; ++i)
      sums[i] +=
          static_cast<i32>(entries_of(tables, column, codes[ScreenGroup::byte_of(i)]) << shift);
  }
#else
  const hn::ScalableTag<std::uint8_t> bytes;
  const hn::Repartition<u16, decltype(bytes)> pairs;
  const hn::Repartition<u32, decltype(bytes)> words;
  constexpr auto kBytes = static_cast<i32>(hn::MaxLanes(bytes));
  constexpr i32 kParts = kGroupSize / kBytes;
  // Pairs of entries are added as 16-bit numbers, and so are their upper bytes. Those two sums give
  // the lower bytes' sum in the end.
  hn::Vec<decltype(pairs)> both[kParts];
  hn::Vec<decltype(pairs)> upper[kParts];
  TD_UNROLL
  for (i32 part = 0; part < kParts; ++part) both[part] = upper[part] = hn::Zero(pairs);
  const auto nibble = hn::Set(bytes, 15);
#pragma GCC unroll 2
  for (i32 column = 0; column < n_columns; ++column, codes += kGroupSize) {
    __builtin_prefetch(codes + kBytesAhead);
    const auto low_table = hn::LoadDup128(bytes, tables + column * 2 * kTableSize);
    const auto high_table = hn::LoadDup128(bytes, tables + (column * 2 + 1) * kTableSize);
    TD_UNROLL
    for (i32 part = 0; part < kParts; ++part) {
      const auto code = hn::Load(bytes, codes + part * kBytes);
      const auto shifted = hn::BitCast(bytes, hn::ShiftRight<4>(hn::BitCast(pairs, code)));
      const auto low = hn::BitCast(pairs, hn::TableLookupBytes(low_table, hn::And(code, nibble)));
      const auto high =
          hn::BitCast(pairs, hn::TableLookupBytes(high_table, hn::And(shifted, nibble)));
      both[part] = hn::Add(both[part], hn::Add(low, high));
      upper[part] = hn::Add(upper[part], hn::Add(hn::ShiftRight<8>(low), hn::ShiftRight<8>(high)));
    }
  }
  TD_UNROLL
  for (i32 part = 0; part < kParts; ++part) {
    const auto lower = hn::Sub(both[part], hn::ShiftLeft<8>(upper[part]));
    TD_UNROLL
    for (i32 byte = 0; byte < 4; ++byte) {
      const auto two = hn::BitCast(words, byte % 2 == 0 ? lower : upper[part]);
      const auto one = byte < 2 ? hn::And(two, hn::Set(words, 0xFFFF)) : hn::ShiftRight<16>(two);
      u32* at = reinterpret_cast<u32*>(sums) + 16 * byte + part * kBytes / 4;
      hn::Store(hn::Add(hn::Load(words, at), hn::ShiftLeftSame(one, shift)), words, at);
    }
  }
#endif
}

// Flattening compiles the shared code for this target.
HWY_FLATTEN inline Query query_of(const Screen& screen, bool is_draft, const float* centred,
                                  const float* z, std::uint8_t* tables) {
  SoloTeam team;
  return make_query(team, screen, is_draft, centred, z, tables);
}

HWY_FLATTEN inline void bound(const Screen& screen, const Finish& given,
                              std::span<const ScreenedRow> rows, i32 begin, i32 end) {
  const Finish finish = given;
  const i32 n_columns = screen.n_columns();
  for (i32 index = begin; index < end; ++index) {
    const ScreenGroup& group = screen.group(index);
    for (std::size_t at = 0; at < sizeof(ScreenGroup); at += 64)
      __builtin_prefetch(reinterpret_cast<const std::byte*>(&group) + kBytesAhead + at);
    for (const ScreenedRow& row : rows) {
      float* out = row.bounds + i64{index} * kGroupSize;
      for (i32 i = 0; i < kGroupSize; i += 16)
        __builtin_prefetch(out + 8 * kGroupSize + i, /*write=*/1);
      HWY_ALIGN i32 sums[kGroupSize] = {};
      for (i32 plane = 0; plane < screen.bits; ++plane) {
        for (i32 first = 0; first < n_columns; first += kColumnsAtOnce) {
          add_entries(group.codes() + (plane * n_columns + first) * kGroupSize,
                      row.tables + first * 2 * kTableSize,
                      lesser(kColumnsAtOnce, n_columns - first), screen.bits - 1 - plane, sums);
        }
      }
      const Query& query = *row.query;
      HWY_ALIGN float biased[kGroupSize];
      for (i32 i = 0; i < kGroupSize; ++i) biased[i] = query.bound(group, i, sums[i]);
      for (i32 i = 0; i < kGroupSize; ++i) out[i] = finish.upper_bound(biased[i]);
    }
  }
}

}  // namespace tokendraw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
