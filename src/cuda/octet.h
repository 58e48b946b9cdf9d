// A thread reads eight adjacent logits at a time, so eight adjacent threads hold a group.
#pragma once

#include "engine/source.h"

namespace tokendraw::cuda {

inline constexpr i32 kOctet = 8;
inline constexpr i32 kOctetsInGroup = kGroupSize / kOctet;

struct alignas(16) Quad {
  u32 words[4];
};

// An octet as it lies in memory. Loading it waits for nothing, so many can be in flight.
struct RawOctet {
  Quad low;
  Quad high;  // f32 alone
  u32 allowed;
};

struct Octet {
  float logits[kOctet];

  // By selection, since an index that is not a constant would move the array out of registers.
  [[nodiscard]] TD_FN float at(i32 index) const {
    float logit = logits[0];
    TD_UNROLL
    for (i32 i = 1; i < kOctet; ++i) logit = index == i ? logits[i] : logit;
    return logit;
  }
};

TD_FN bool is_aligned(const Source& source) {
  return reinterpret_cast<std::uintptr_t>(source.data) % sizeof(Quad) == 0;
}

TD_FN u32 mask_bits(const Source& source, i32 octet) {
  return source.mask == nullptr ? 0xFF : reinterpret_cast<const std::uint8_t*>(source.mask)[octet];
}

// For an aligned row and an octet that lies wholly in it.
TD_FN RawOctet load_whole(const Source& source, DType type, i32 octet) {
  const auto* quads = static_cast<const Quad*>(source.data);
  if (type != DType::f32) return {quads[octet], {}, mask_bits(source, octet)};
  return {quads[i64{2} * octet], quads[i64{2} * octet + 1], mask_bits(source, octet)};
}

TD_FN RawOctet load(const Source& source, i32 octet) {
  const i32 present = source.n_vocab - octet * kOctet;
  if (present >= kOctet && is_aligned(source)) return load_whole(source, source.type, octet);
  RawOctet raw{};
  if (present <= 0) return raw;
  TD_UNROLL
  for (i32 i = 0; i < kOctet; ++i) {
    const i32 id = octet * kOctet + lesser(i, present - 1);
    if (source.type == DType::f32) {
      (i < 4 ? raw.low : raw.high).words[i % 4] = static_cast<const u32*>(source.data)[id];
    } else {
      raw.low.words[i / 2] |= u32{static_cast<const u16*>(source.data)[id]} << (i % 2 * 16);
    }
  }
  raw.allowed = mask_bits(source, octet) & ((1U << lesser(present, i32{kOctet})) - 1);
  return raw;
}

TD_FN Octet widened(const RawOctet& raw, DType type) {
  Octet octet;
  TD_UNROLL
  for (i32 i = 0; i < kOctet; ++i) {
    const auto half = static_cast<u16>(raw.low.words[i / 2] >> (i % 2 * 16));
    const auto whole = bits_as<float>((i < 4 ? raw.low : raw.high).words[i % 4]);
    octet.logits[i] = type == DType::f32 ? whole : widen(half, type);
  }
  return octet;
}

TD_FN void apply_mask(Octet& octet, u32 allowed) {
  if (allowed == 0xFF) return;
  TD_UNROLL
  for (i32 i = 0; i < kOctet; ++i)
    octet.logits[i] = ((allowed >> i) & 1) != 0 ? octet.logits[i] : -kInfinity;
}

// The logits with their edits and mask.
TD_FN Octet decode(const Source& source, i32 index, const RawOctet& raw) {
  Octet octet = widened(raw, source.type);
  const u32 edited =
      source.has_edits ? reinterpret_cast<const std::uint8_t*>(source.edited)[index] : 0;
  if (edited != 0) {
    TD_UNROLL
    for (i32 i = 0; i < kOctet; ++i) {
      if (((edited >> i) & 1) != 0) octet.logits[i] = source.overlay[index * kOctet + i];
    }
  }
  apply_mask(octet, raw.allowed);
  return octet;
}

// The larger, or NaN where either is.
TD_FN float max_or_nan(float a, float b) {
#ifdef __CUDA_ARCH__
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return is_nan(b) ? b : greater(a, b);
#endif
}

// The maximum of the group that this thread and its seven neighbours hold. The whole warp calls it.
template <class Hw>
TD_FN float group_maximum(const Octet& octet) {
  const float* v = octet.logits;
  float most = max_or_nan(max_or_nan(max_or_nan(v[0], v[1]), max_or_nan(v[2], v[3])),
                          max_or_nan(max_or_nan(v[4], v[5]), max_or_nan(v[6], v[7])));
  TD_UNROLL
  for (i32 lanes = 1; lanes < kOctetsInGroup; lanes *= 2) {
    most = max_or_nan(most, bits_as<float>(Hw::shuffle_xor(bits_as<u32>(most), lanes)));
  }
  return most;
}

}  // namespace tokendraw::cuda
