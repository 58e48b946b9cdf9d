// The one read of the row: a block finds the maxima of its share of the groups.
#pragma once

#include "backend/cuda/passes/octet.h"

namespace tokendraw::cuda {

// Eight neighbouring threads each hold a part of eight groups. Thread i gets group i's maximum.
template <class Hw>
TD_FN float own_maximum(float (&partials)[kOctetsInGroup]) {
  TD_UNROLL
  for (i32 half = kOctetsInGroup / 2; half > 0; half /= 2) {
    const bool upper = (Hw::thread() & half) != 0;
    TD_UNROLL
    for (i32 i = 0; i < half; ++i) {
      const float given = upper ? partials[i] : partials[i + half];
      const float kept = upper ? partials[i + half] : partials[i];
      partials[i] = max_or_nan(kept, shuffled<Hw>(given, half));
    }
  }
  return partials[0];
}

// Reads the groups [begin, end) of any row, kLayers times eight loads a thread at a time.
// `while_loading` runs once, after the first loads are issued, and returns where the maxima go.
template <class Hw, i32 kLayers, class Reader, class WhileLoading>
TD_FN float* scan_with(Reader reader, i32 begin, i32 end, WhileLoading while_loading) {
  constexpr i32 kAcross = Hw::kThreads / kOctetsInGroup;  // the groups that one load covers
  const i32 lane = Hw::thread() & (kOctetsInGroup - 1);
  const i32 column = Hw::thread() >> 3;
  float* maxima = nullptr;
  i32 base = begin;
  decltype(reader.load(0, 0)) raw[kLayers][kOctetsInGroup] = {};
  TD_NO_UNROLL
  do {
    TD_UNROLL
    for (i32 layer = 0; layer < kLayers; ++layer) {
      if (base + layer * Hw::kThreads >= end) break;
      TD_UNROLL
      for (i32 i = 0; i < kOctetsInGroup; ++i) {
        const i32 group = base + layer * Hw::kThreads + i * kAcross + column;
        if (group < end) raw[layer][i] = reader.load(group, lane);
      }
    }
    if (base == begin) maxima = while_loading();
    TD_UNROLL
    for (i32 layer = 0; layer < kLayers; ++layer) {
      if (base + layer * Hw::kThreads >= end) break;
      float partials[kOctetsInGroup];
      reader.maxima(raw[layer], partials);
      const float most = own_maximum<Hw>(partials);
      const i32 group = base + layer * Hw::kThreads + lane * kAcross + column;
      if (group < end) maxima[group] = most;
    }
    base += kLayers * Hw::kThreads;
  } while (base < end);
  return maxima;
}

// Whole groups of an aligned row with no mask. A maximum does not care which logits a thread holds.
struct FloatReader {
  const Quad* quads;

  [[nodiscard]] TD_FN RawOctet load(i32 group, i32 lane) const {
    const Quad* at = quads + lane + i64{group} * 2 * kOctetsInGroup;
    return {load_quad(at), load_quad(at + kOctetsInGroup), 0};
  }

  TD_FN static void maxima(const RawOctet (&raw)[kOctetsInGroup],
                           float (&partials)[kOctetsInGroup]) {
    TD_UNROLL
    for (i32 i = 0; i < kOctetsInGroup; ++i)
      partials[i] = maximum_of(widened<DType::f32>(raw[i]).logits);
  }
};

struct HalfReader {
  const Quad* quads;
  DType type;

  [[nodiscard]] TD_FN Quad load(i32 group, i32 lane) const {
    return load_quad(quads + lane + i64{group} * kOctetsInGroup);
  }

  TD_FN void maxima(const Quad (&raw)[kOctetsInGroup], float (&partials)[kOctetsInGroup]) const {
    if (type == DType::bf16) {
      TD_UNROLL
      for (i32 i = 0; i < kOctetsInGroup; ++i) partials[i] = maximum<DType::bf16>(raw[i]);
    } else {
      TD_UNROLL
      for (i32 i = 0; i < kOctetsInGroup; ++i) partials[i] = maximum<DType::f16>(raw[i]);
    }
  }

  template <DType kType>
  TD_FN static float maximum(const Quad& quad) {
    const u32 pair = pairwise<kType>(pairwise<kType>(quad.words[0], quad.words[1]),
                                     pairwise<kType>(quad.words[2], quad.words[3]));
    return max_or_nan(widen(static_cast<u16>(pair), kType),
                      widen(static_cast<u16>(pair >> 16), kType));
  }

  // max_or_nan of both halves at once.
  template <DType kType>
  TD_FN static u32 pairwise(u32 a, u32 b) {
#ifdef __CUDA_ARCH__
    if (kType == DType::bf16) asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    if (kType == DType::f16) asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
#else
    const auto larger = [](u16 x, u16 y) -> u32 {
      return is_nan(widen(y, kType)) || widen(y, kType) > widen(x, kType) ? y : x;
    };
    return larger(static_cast<u16>(a), static_cast<u16>(b)) |
           larger(static_cast<u16>(a >> 16), static_cast<u16>(b >> 16)) << 16;
#endif
  }
};

template <DType kType>
struct AnyReader {
  RawRow row;

  [[nodiscard]] TD_FN RawOctet load(i32 group, i32 lane) const {
    return load_octet<true>(row, kType, group * kOctetsInGroup + lane);
  }

  TD_FN static void maxima(const RawOctet (&raw)[kOctetsInGroup],
                           float (&partials)[kOctetsInGroup]) {
    TD_UNROLL
    for (i32 i = 0; i < kOctetsInGroup; ++i) {
      Octet octet = widened<kType>(raw[i]);
      apply_mask(octet, raw[i].allowed);
      partials[i] = maximum_of(octet.logits);
    }
  }
};

template <class Hw>
TD_OUTLINE void scan_any(RawRow row, i32 begin, i32 end, float* maxima) {
  if (row.type == DType::bf16) {
    scan_with<Hw, 1>(AnyReader<DType::bf16>{row}, begin, end, [=] { return maxima; });
  } else if (row.type == DType::f32) {
    scan_with<Hw, 1>(AnyReader<DType::f32>{row}, begin, end, [=] { return maxima; });
  } else {
    scan_with<Hw, 1>(AnyReader<DType::f16>{row}, begin, end, [=] { return maxima; });
  }
}

template <class Hw, class WhileLoading>
TD_FN float* scan(const RawRow& row, i32 begin, i32 end, WhileLoading while_loading) {
  const auto* quads = static_cast<const Quad*>(row.data);

  const i32 plain_end = row.is_plain() ? greater(lesser(row.n_vocab >> 6, end), begin) : begin;
  float* maxima =
      row.type == DType::f32
          ? scan_with<Hw, 1>(FloatReader{quads}, begin, plain_end, while_loading)
          : scan_with<Hw, 2>(HalfReader{quads, row.type}, begin, plain_end, while_loading);
  if (plain_end < end) scan_any<Hw>(row, plain_end, end, maxima);
  return maxima;
}

}  // namespace tokendraw::cuda
