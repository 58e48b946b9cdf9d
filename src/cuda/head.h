// Finds and sorts a row's best few tokens, as WideRow::head does, in as few instructions as it can:
// a warp issues one about every five cycles here, so they are most of a small batch's time.
#pragma once

#include "cuda/passes.h"

namespace tokendraw::cuda {

template <class Hw>
class QuickHead {
 public:
  struct Found {
    i32 count = 0;  // 0 for a NaN, no live token or too many; nothing has changed then
    float top = 0;
    float bound = 0;
  };

  // Finds the tokens from bound_from(b) up, where at least k tokens reach b or all do, and b is the
  // top for a k of 1. Needs the maxima in shared memory, all known, and Shared::head zeroed.
  template <class BoundFrom>
  TD_FN static Found find(const RawRow& row, bool has_edits, i32 k, BoundFrom bound_from) {
    Shared& shared = Hw::shared();
    const i32 n_groups = group_of(row.n_vocab + kGroupSize - 1);
    float own[kRun];
    float most = -kLargest;
    TD_NO_UNROLL
    for (i32 base = (n_groups - 1) & -kSpan; base >= 0; base -= kSpan) {
      load_maxima(base, n_groups, own);
      most = max_or_nan(most, maximum_of(own));
    }
    most = Bins<Hw>::fill(most);
    if (Hw::barrier_any(is_nan(most))) return {};

    const float bound = bound_from(Bins<Hw>::kth(most, k));
    TD_NO_UNROLL
    for (i32 base = 0; base < n_groups; base += kSpan) {
      if (base > 0) load_maxima(base, n_groups, own);
      open_groups(base, own, bound);
    }
    Hw::barrier();
    const auto n_octets = static_cast<i32>(shared.head.n_open) * kOctetsInGroup;
    if (n_octets > kMostOpen * kOctetsInGroup) return {};
    if (row.is_plain() && member_of(row.n_vocab) == 0 && !has_edits) {
      if (row.type == DType::bf16) collect_plain<DType::bf16>(row, n_octets, bound);
      if (row.type == DType::f32) collect_plain<DType::f32>(row, n_octets, bound);
      if (row.type == DType::f16) collect_plain<DType::f16>(row, n_octets, bound);
    } else {
      collect(
          n_octets, bound, [&](i32 index) { return load_octet(row, row.type, index); },
          [&](i32 index, const RawOctet& raw) {
            return decoded(shared.source, has_edits, row.type, index, raw);
          });
    }
    Hw::barrier();
    const auto n_found = static_cast<i32>(shared.head.n_found);
    return {n_found <= kMostFound ? n_found : 0, from_ordered(shared.head.top), bound};
  }

  // This thread's token of those found, or 0.
  TD_FN static Key own_key(const Found& tokens) {
    const u64 entry = found()[Hw::thread()];
    const Key key =
        make_key(bits_as<float>(static_cast<u32>(entry >> 32)), static_cast<Token>(entry));
    return Hw::thread() < tokens.count ? key : 0;
  }

  // Puts the best k in the list, in order: a counting sort into buckets of logits, after which a
  // key counts only those in its own.
  TD_FN static void rank(const Found& tokens, i32 k) {
    struct alignas(Quad) Pair {
      Key keys[2];
    };
    Shared& shared = Hw::shared();
    const i32 n_found = tokens.count;
    const Key key = own_key(tokens);
    const bool real = Hw::thread() < n_found;
    // Where infinities make this NaN, it is so for the lowest logits or for all.

    const float depth = (tokens.top - logit_of(key)) *
                        rough_quotient(Shared::Head::kBuckets, tokens.top - tokens.bound);
    const i32 bucket = real ? static_cast<i32>(fminf(depth, Shared::Head::kBuckets - 1)) : 0;
    const u32 arrival = real ? Hw::fetch_add(&shared.head.counts[bucket], 1) : 0;
    Hw::barrier();

    Key* bucketed = found();
    u32 begin = 0;
    u32 end = 0;
    // Zeros pad the keys to a multiple of 8.
    if ((Hw::thread() & -kWarpSize) < n_found) {
      const Quad* quads = reinterpret_cast<const Quad*>(shared.head.counts);
      const Quad own = quads[Hw::thread() & (kWarpSize - 1)];
      const Quad near = quads[bucket >> 2];
      const u32 own_total = own.words[0] + own.words[1] + own.words[2] + own.words[3];
      begin = Hw::shuffle(Hw::warp_sum_before(own_total), bucket >> 2);
      TD_UNROLL
      for (i32 i = 0; i < 3; ++i) begin += i < (bucket & 3) ? near.words[i] : 0;
      end = begin + shared.head.counts[bucket];
      bucketed[real ? begin + arrival : static_cast<u32>(Hw::thread())] = key;
    }
    Hw::barrier();

    if (real && begin < static_cast<u32>(k)) {
      u32 before[2] = {begin & ~7U, 0};
      TD_NO_UNROLL
      for (u32 base = begin & ~7U; base < end; base += 8) {
        TD_UNROLL
        for (i32 i = 0; i < 4; ++i) {
          const Pair others = reinterpret_cast<const Pair*>(bucketed + base)[i];
          before[0] += others.keys[0] > key ? 1 : 0;
          before[1] += others.keys[1] > key ? 1 : 0;
        }
      }
      shared.list[before[0] + before[1]] = key;
    }
    Hw::barrier();
  }

 private:
  static constexpr i32 kRun = 4;
  static constexpr i32 kSpan = kRun * Hw::kThreads;
  static constexpr i32 kMostOpen = 256;
  static constexpr i32 kMostFound = Hw::kThreads;  // a thread each

  // The candidates before they are ranked: a logit's bits, then an id.
  TD_FN static u64* found() { return Hw::shared().list + kListCapacity / 2; }

  TD_FN static void load_maxima(i32 base, i32 n_groups, float (&own)[kRun]) {
    const float* maxima =
        reinterpret_cast<const float*>(&Hw::shared() + 1) + base + Bins<Hw>::first_group();
    const i32 left = n_groups - base - Bins<Hw>::first_group();
    TD_UNROLL
    for (i32 j = 0; j < kRun; ++j)
      own[j] = j * Hw::kThreads < left ? maxima[j * Hw::kThreads] : -kInfinity;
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
      if (own[j] >= bound)
        *out++ = static_cast<u16>(base + Bins<Hw>::first_group() + j * Hw::kThreads);
    }
  }

  // Adds the open groups' tokens that reach the bound to found(), with two loads in flight.
  template <class Load, class Decode>
  TD_FN static void collect(i32 n_octets, float bound, Load load, Decode decode) {
    const auto index_of = [](i32 turn) {
      return Hw::shared().open[turn >> 3] * kOctetsInGroup + (turn & 7);
    };
    TD_NO_UNROLL
    for (i32 turn = Hw::thread(); turn < n_octets; turn += 2 * Hw::kThreads) {
      const bool has_second = turn + Hw::kThreads < n_octets;
      const i32 first = index_of(turn);
      const i32 second = index_of(has_second ? turn + Hw::kThreads : turn);
      const RawOctet raw[2] = {load(first), load(second)};
      add_found(first, decode(first, raw[0]), bound);
      if (has_second) add_found(second, decode(second, raw[1]), bound);
    }
  }

  template <DType kType>
  TD_FN static void collect_plain(const RawRow& row, i32 n_octets, float bound) {
    collect(
        n_octets, bound, [&](i32 index) { return load_whole(row, kType, index); },
        [](i32 /*index*/, const RawOctet& raw) { return widened<kType>(raw); });
  }

  TD_FN static void add_found(i32 index, const Octet& octet, float bound) {
    // Counted in floats, since a warp has too few flag registers for eight comparisons.
    float places[kOctet + 1] = {};
    TD_UNROLL
    for (i32 i = 0; i < kOctet; ++i)
      places[i + 1] = places[i] + (octet.logits[i] >= bound ? 1.0F : 0.0F);
    if (places[kOctet] == 0) return;
    const u32 at = Hw::fetch_add(&Hw::shared().head.n_found, static_cast<u32>(places[kOctet]));
    u64* out = found() + lesser(at, u32{kMostFound});
    TD_UNROLL
    for (i32 i = 0; i < kOctet; ++i) {
      if (places[i + 1] != places[i])
        *out++ = u64{bits_as<u32>(octet.logits[i])} << 32 | static_cast<u32>(index * kOctet + i);
    }
  }

  TD_FN static float rough_quotient(float a, float b) {
#ifdef __CUDA_ARCH__
    return __fdividef(a, b);
#else
    return a / b;
#endif
  }
};

}  // namespace tokendraw::cuda
