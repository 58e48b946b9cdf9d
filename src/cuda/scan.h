// The one read of the row: a block finds the maxima of its share of the groups.
#pragma once

#include "cuda/octet.h"

namespace tokendraw::cuda {

// The groups [begin, end), kDepth loads a thread at a time. `while_loading` runs once, after the
// first loads are issued and before any maximum is written.
template <class Hw, i32 kDepth, class Load, class WhileLoading>
TD_FN void scan_with(Load load_octet, DType type, i32 begin, i32 end, float* maxima,
                     WhileLoading while_loading) {
  const i32 first = begin * kOctetsInGroup;
  const i32 last = end * kOctetsInGroup - 1;
  i32 base = first;
  TD_NO_UNROLL
  do {
    RawOctet raw[kDepth];
    TD_UNROLL
    for (i32 j = 0; j < kDepth; ++j) {
      const i32 index = base + j * Hw::kThreads + Hw::thread();
      raw[j] = index <= last ? load_octet(index) : RawOctet{};
    }
    if (base == first) while_loading();
    TD_UNROLL
    for (i32 j = 0; j < kDepth; ++j) {
      if (base + j * Hw::kThreads > last) break;
      const i32 index = base + j * Hw::kThreads + Hw::thread();
      Octet octet = widened(raw[j], type);
      apply_mask(octet, raw[j].allowed);
      const float most = group_maximum<Hw>(octet);
      if (index <= last && index % kOctetsInGroup == 0) maxima[index / kOctetsInGroup] = most;
    }
    base += kDepth * Hw::kThreads;
  } while (base <= last);
}

// For any row, a little slower.
template <class Hw>
TD_OUTLINE void scan_any(Source source, i32 begin, i32 end, float* maxima) {
  scan_with<Hw, 4>([&](i32 octet) { return load(source, octet); }, source.type, begin, end, maxima,
                   [] {});
}

template <class Hw, DType kType, class WhileLoading>
TD_FN void scan_aligned(const Source& source, i32 begin, i32 end, float* maxima,
                        WhileLoading while_loading) {
  scan_with<Hw, kType == DType::f32 ? 4 : 8>(
      [&](i32 octet) { return load_whole(source, kType, octet); }, kType, begin, end, maxima,
      while_loading);
}

template <class Hw, class WhileLoading>
TD_FN void scan(const Source& source, i32 begin, i32 end, float* maxima,
                WhileLoading while_loading) {
  const i32 whole_end =
      is_aligned(source) ? clamped(source.n_vocab / kGroupSize, begin, end) : begin;
  if (source.type == DType::bf16) {
    scan_aligned<Hw, DType::bf16>(source, begin, whole_end, maxima, while_loading);
  } else if (source.type == DType::f32) {
    scan_aligned<Hw, DType::f32>(source, begin, whole_end, maxima, while_loading);
  } else {
    scan_aligned<Hw, DType::f16>(source, begin, whole_end, maxima, while_loading);
  }
  if (whole_end < end) scan_any<Hw>(source, whole_end, end, maxima);
}

}  // namespace tokendraw::cuda
