// Sorts a row's best few tokens into the list, as WideRow::head does, in as few instructions as it
// can: a block issues one about every six cycles here, so they are most of a small batch's time.
#pragma once

#include "cuda/passes.h"

namespace tokendraw::cuda {

template <class Hw>
class QuickHead {
 public:
  // Needs the maxima in shared memory, all known, and Shared::head zeroed. Returns how many tokens
  // it listed, at most k; or 0, having changed nothing, for a NaN, no live token or many ties.
  TD_FN static i32 list(i32 k) {
    Shared& shared = Hw::shared();
    const i32 n_groups = shared.source.n_groups();
    float own[kRun];
    float most = -kLargest;
    TD_NO_UNROLL
    for (i32 base = (n_groups - 1) & -kSpan; base >= 0; base -= kSpan) {
      load_maxima(base, n_groups, own);
      most = max_or_nan(most, maximum_of(own));
    }
    most = fill_bin<Hw>(most);
    if (Hw::barrier_any(is_nan(most))) return 0;

    const float bound = kth_bin<Hw>(most, k);
    TD_NO_UNROLL
    for (i32 base = 0; base < n_groups; base += kSpan) {
      if (base > 0) load_maxima(base, n_groups, own);
      open_groups(base, own, bound);
    }
    Hw::barrier();
    const auto n_octets = static_cast<i32>(shared.head.n_open) * kOctetsInGroup;
    if (n_octets > kMostOpen * kOctetsInGroup) return 0;
    TD_NO_UNROLL
    for (i32 turn = Hw::thread(); turn < n_octets; turn += 2 * Hw::kThreads) collect(turn, n_octets, bound);
    Hw::barrier();
    const auto n_found = static_cast<i32>(shared.head.n_found);
    if (n_found > kMostFound) return 0;
    rank(n_found);
    return lesser(n_found, k);
  }

 private:
  static constexpr i32 kRun = 8;
  static constexpr i32 kSpan = kRun * Hw::kThreads;
  static constexpr i32 kMostOpen = 256;
  static constexpr i32 kMostFound = 512;

  // The candidates before they are ranked: a logit's bits, then an id, until `rank` makes keys.
  TD_FN static u64* found() { return Hw::shared().list + kListCapacity / 2; }

  TD_FN static void load_maxima(i32 base, i32 n_groups, float (&own)[kRun]) {
    const float* maxima = reinterpret_cast<const float*>(&Hw::shared() + 1) + base + first_group_in_bin<Hw>();
    const i32 left = n_groups - base - first_group_in_bin<Hw>();
    TD_UNROLL
    for (i32 j = 0; j < kRun; ++j) own[j] = j * Hw::kThreads < left ? maxima[j * Hw::kThreads] : -kInfinity;
  }

  TD_FN static void open_groups(i32 base, const float (&own)[kRun], float bound) {
    Shared& shared = Hw::shared();
    u32 count = 0;
    TD_UNROLL
    for (const float maximum : own) count += maximum >= bound ? 1 : 0;
    if (count == 0) return;
    u16* out = shared.open + lesser(Hw::fetch_add(&shared.head.n_open, count), u32{kMostOpen});
    TD_UNROLL
    for (i32 j = 0; j < kRun; ++j) {
      if (own[j] >= bound) *out++ = static_cast<u16>(base + first_group_in_bin<Hw>() + j * Hw::kThreads);
    }
  }

  // Two octets' tokens that reach the bound.
  TD_FN static void collect(i32 turn, i32 n_octets, float bound) {
    Shared& shared = Hw::shared();
    const RawRow row = RawRow::of(shared.source);
    const bool has_second = turn + Hw::kThreads < n_octets;
    const i32 index[2] = {
        shared.open[turn >> 3] * kOctetsInGroup + (turn & 7),
        shared.open[(has_second ? turn + Hw::kThreads : turn) >> 3] * kOctetsInGroup + (turn & 7)};
    Octet octets[2];
    if (row.is_plain() && (row.n_vocab & (kGroupSize - 1)) == 0 && !shared.source.has_edits) {
      if (row.type == DType::bf16) {
        load_plain<DType::bf16>(row, index, octets);
      } else if (row.type == DType::f32) {
        load_plain<DType::f32>(row, index, octets);
      } else {
        load_plain<DType::f16>(row, index, octets);
      }
    } else {
      const RawOctet raw[2] = {load_octet(row, row.type, index[0]), load_octet(row, row.type, index[1])};
      TD_UNROLL
      for (i32 j = 0; j < 2; ++j) octets[j] = decoded(shared.source, shared.source.has_edits, row.type, index[j], raw[j]);
    }

    const float bounds[2] = {bound, has_second ? bound : kUnknownMaximum};
    u32 count = 0;
    TD_UNROLL
    for (i32 i = 0; i < 2 * kOctet; ++i) count += octets[i / kOctet].logits[i % kOctet] >= bounds[i / kOctet] ? 1 : 0;
    if (count == 0) return;
    u64* out = found() + lesser(Hw::fetch_add(&shared.head.n_found, count), u32{kMostFound});
    TD_UNROLL
    for (i32 i = 0; i < 2 * kOctet; ++i) {
      const float logit = octets[i / kOctet].logits[i % kOctet];
      const auto id = static_cast<u32>(index[i / kOctet] * kOctet + i % kOctet);
      if (logit >= bounds[i / kOctet]) *out++ = u64{bits_as<u32>(logit)} << 32 | id;
    }
  }

  template <DType kType>
  TD_FN static void load_plain(const RawRow& row, const i32 (&index)[2], Octet (&octets)[2]) {
    const RawOctet raw[2] = {load_whole(row, kType, index[0]), load_whole(row, kType, index[1])};
    octets[0] = widened<kType>(raw[0]);
    octets[1] = widened<kType>(raw[1]);
  }

  // Two threads count the keys before their own, 16 at a time; the padding is after every key.
  TD_FN static void rank(i32 n_found) {
    struct alignas(Quad) Pair {
      Key keys[2];
    };
    Key* keys = found();
    BlockTeam<Hw>::each((n_found + 31) & -32, [=](i32 i) {
      const Key key = make_key(bits_as<float>(static_cast<u32>(keys[i] >> 32)), static_cast<Token>(keys[i]));
      keys[i] = i < n_found ? key : 0;
    });
    Hw::barrier();
    TD_NO_UNROLL
    for (i32 own = Hw::thread() >> 1; (own & -16) < n_found; own += Hw::kThreads / 2) {
      const Key key = keys[own];
      u32 before[2] = {};
      TD_NO_UNROLL
      for (i32 base = 0; base < n_found; base += 32) {
        const Pair* pairs = reinterpret_cast<const Pair*>(keys + base) + (Hw::thread() & 1);
        TD_UNROLL
        for (i32 i = 0; i < 16; i += 2) {
          const Pair others = pairs[i];
          before[0] += others.keys[0] > key ? 1 : 0;
          before[1] += others.keys[1] > key ? 1 : 0;
        }
      }
      const u32 place = before[0] + before[1] + Hw::shuffle_xor(before[0] + before[1], 1);
      if ((Hw::thread() & 1) == 0 && own < n_found) Hw::shared().list[place] = key;
    }
    Hw::barrier();
  }
};

}  // namespace tokendraw::cuda
