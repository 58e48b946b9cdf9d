// A thread reads eight adjacent logits at a time, so eight adjacent threads hold a group.
#pragma once

#include "backend/cuda/block/launch.h"

namespace tokendraw::cuda {

inline constexpr i32 kOctet = 8;
inline constexpr i32 kOctetsInGroup = kGroupSize / kOctet;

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

// From the caller's row, which is global memory that no thread writes.
TD_FN Quad load_quad(const Quad* at) {
#ifdef __CUDA_ARCH__
  return bits_as<Quad>(__ldg(reinterpret_cast<const uint4*>(at)));
#else
  return *at;
#endif
}

// The caller's row and mask, few enough fields to keep in registers.
struct RawRow {
  const void* data;
  const u32* mask;
  i32 n_vocab;
  DType type;

  TD_FN static RawRow of(const Source& source) {
    return {source.data, source.mask, source.n_vocab, source.type};
  }

  [[nodiscard]] TD_FN bool is_aligned() const {
    return reinterpret_cast<std::uintptr_t>(data) % sizeof(Quad) == 0;
  }
  [[nodiscard]] TD_FN bool is_plain() const { return is_aligned() && mask == nullptr; }
};

// For an aligned row and an octet that lies wholly in it. It does not look at the mask.
TD_FN RawOctet load_whole(const RawRow& row, DType type, i32 octet) {
  const auto index = static_cast<u32>(octet);
  const Quad* quads = static_cast<const Quad*>(row.data) + (type == DType::f32 ? 2 * index : index);
  return {load_quad(quads), type == DType::f32 ? load_quad(quads + 1) : Quad{}, 0xFF};
}

// A logit at a time, for an octet of which `present` are in the row.
TD_FN RawOctet load_parts(const void* data, DType type, i32 octet, i32 present) {
  RawOctet raw{};
  TD_UNROLL
  for (i32 i = 0; i < kOctet; ++i) {
    const i32 id = octet * kOctet + lesser(i, present - 1);
    if (type == DType::f32) {
      (i < 4 ? raw.low : raw.high).words[i % 4] = static_cast<const u32*>(data)[id];
    } else {
      raw.low.words[i / 2] |= u32{static_cast<const u16*>(data)[id]} << (i % 2 * 16);
    }
  }
  return raw;
}

TD_OUTLINE inline RawOctet load_singly(const void* data, DType type, i32 octet, i32 present) {
  return load_parts(data, type, octet, present);
}

// An octet that is negative or past the row allows no token. Only the read of the row keeps the
// code for unaligned rows in line: it is long, and a step waits for its instructions to be fetched.
template <bool kInLine = false>
TD_FN RawOctet load_octet(const RawRow& row, DType type, i32 octet) {
  const i32 present = lesser(row.n_vocab - octet * kOctet, i32{kOctet});
  if (octet < 0 || present <= 0) return {};
  const u32 allowed =
      row.mask == nullptr ? 0xFF : reinterpret_cast<const std::uint8_t*>(row.mask)[octet];
  RawOctet raw;
  if (present == kOctet && row.is_aligned()) {
    raw = load_whole(row, type, octet);
  } else {
    raw = kInLine ? load_parts(row.data, type, octet, present)
                  : load_singly(row.data, type, octet, present);
  }
  raw.allowed = allowed & ((1U << present) - 1);
  return raw;
}

template <DType kType>
TD_FN Octet widened(const RawOctet& raw) {
  Octet octet;
  TD_UNROLL
  for (i32 i = 0; i < kOctet; ++i) {
    if constexpr (kType == DType::f32) {
      octet.logits[i] = bits_as<float>((i < 4 ? raw.low : raw.high).words[i % 4]);
    } else {
      octet.logits[i] = widen(static_cast<u16>(raw.low.words[i / 2] >> (i % 2 * 16)), kType);
    }
  }
  return octet;
}

TD_FN Octet widened(const RawOctet& raw, DType type) {
  if (type == DType::bf16) return widened<DType::bf16>(raw);
  return type == DType::f32 ? widened<DType::f32>(raw) : widened<DType::f16>(raw);
}

TD_FN void apply_mask(Octet& octet, u32 allowed) {
  if (allowed == 0xFF) return;
  TD_UNROLL
  for (i32 i = 0; i < kOctet; ++i)
    octet.logits[i] = ((allowed >> i) & 1) != 0 ? octet.logits[i] : -kInfinity;
}

TD_FN void apply_edits(Octet& octet, const Source& source, i32 index) {
  const u32 edited = reinterpret_cast<const std::uint8_t*>(source.edited)[index];
  if (edited == 0) return;
  const float* overlay = source.overlay + i64{index} * kOctet;
  TD_UNROLL
  for (i32 i = 0; i < kOctet; ++i) {
    if (((edited >> i) & 1) != 0) octet.logits[i] = overlay[i];
  }
}

// The logits with their edits and mask.
TD_FN Octet decoded(const Source& source, bool has_edits, DType type, i32 index,
                    const RawOctet& raw) {
  Octet octet = widened(raw, type);
  if (has_edits && index >= 0) apply_edits(octet, source, index);
  apply_mask(octet, raw.allowed);
  return octet;
}

// Calls use(load, decode) with the quickest pair for the row: decode(index, load(index)) is an
// octet with its edits and mask. The source is read only where there are edits.
template <class Use>
TD_FN void with_reader(const RawRow& row, bool has_edits, const Source& source, Use use) {
  const auto use_plain = [&]<DType kType>() {
    use([&](i32 index) { return load_whole(row, kType, index); },
        [](i32 /*index*/, const RawOctet& raw) { return widened<kType>(raw); });
  };
  const bool is_plain = row.is_plain() && index_in_group(row.n_vocab) == 0 && !has_edits;
  if (is_plain && row.type == DType::bf16) {
    use_plain.template operator()<DType::bf16>();
  } else if (is_plain && row.type == DType::f32) {
    use_plain.template operator()<DType::f32>();
  } else {
    use([&](i32 index) { return load_octet(row, row.type, index); },
        [&](i32 index, const RawOctet& raw) {
          return decoded(source, has_edits, row.type, index, raw);
        });
  }
}

TD_FN void apply_floor(Octet& octet, i32 index, Key floor) {
  TD_UNROLL
  for (i32 i = 0; i < kOctet; ++i) {
    if (!admits(floor, octet.logits[i], index * kOctet + i)) octet.logits[i] = -kInfinity;
  }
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

// Within 2^-21 of itself where b is below 2^126.
TD_FN float rough_quotient(float a, float b) {
#ifdef __CUDA_ARCH__
  return __fdividef(a, b);
#else
  return a / b;
#endif
}

template <class Hw>
TD_FN float shuffled(float value, i32 lanes) {
  return bits_as<float>(Hw::shuffle_xor(bits_as<u32>(value), lanes));
}

TD_FN float maximum_of(const float (&v)[4]) {
  return max_or_nan(max_or_nan(v[0], v[1]), max_or_nan(v[2], v[3]));
}

TD_FN float maximum_of(const float (&v)[kOctet]) {
  return max_or_nan(max_or_nan(max_or_nan(v[0], v[1]), max_or_nan(v[2], v[3])),
                    max_or_nan(max_or_nan(v[4], v[5]), max_or_nan(v[6], v[7])));
}

// Over the eight threads that hold a group. The whole warp calls it.
template <class Hw>
TD_FN float group_maximum(float most) {
  TD_UNROLL
  for (i32 lanes = 1; lanes < kOctetsInGroup; lanes *= 2)
    most = max_or_nan(most, shuffled<Hw>(most, lanes));
  return most;
}

}  // namespace tokendraw::cuda
