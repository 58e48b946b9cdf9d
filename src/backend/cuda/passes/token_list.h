// The pass that the candidates route and the race share: open some groups, and then list their
// tokens that reach a bound. It needs the group maxima in shared memory, all known.
#pragma once

#include "backend/cuda/passes/bins.h"

namespace tokendraw::cuda {

// A token that a pass found. It becomes a key only later, when it has a thread to itself.
struct alignas(8) ListedToken {
  Token id;
  float logit;
};

template <class Hw>
class TokenList {
 public:
  static constexpr i32 kCapacity = kListCapacity / 2;
  static constexpr i32 kChunk = 4;  // the groups that a thread looks at together
  static constexpr i32 kSpan = kChunk * Hw::kThreads;

  // The first half of Shared::list stays free.
  TD_FN static Key* storage() { return Hw::shared().list + kListCapacity / 2; }
  TD_FN static ListedToken at(i32 index) { return bits_as<ListedToken>(storage()[index]); }

  TD_FN static void set(i32 index, const ListedToken& find) {
    storage()[index] = bits_as<Key>(find);
  }

  // Both go on counting when there is no more room.
  TD_FN static i32 n_open() { return static_cast<i32>(Hw::shared().route_state.n_open); }
  TD_FN static i32 count() { return static_cast<i32>(Hw::shared().route_state.n_found); }

  TD_FN static float* maxima() { return reinterpret_cast<float*>(&Hw::shared() + 1); }

  // A launch's first pass does not need it.
  TD_FN static void restart() {
    BlockTeam<Hw> team;
    once(team, [] { Hw::shared().route_state.clear(); });
  }

  // This thread's maxima of the kSpan groups from `base`.
  TD_FN static void load_maxima(i32 base, i32 n_groups, float (&own)[kChunk]) {
    const i32 first = base + Bins<Hw>::first_group();
    TD_UNROLL
    for (i32 j = 0; j < kChunk; ++j)
      own[j] =
          j * Hw::kThreads < n_groups - first ? maxima()[first + j * Hw::kThreads] : -kInfinity;
  }

  // Opens the groups first + j * stride for which opens(j). It does not sync.
  template <class Opens>
  TD_FN static void open(i32 first, i32 stride, Opens opens) {
    Shared& shared = Hw::shared();
    u32 count = 0;
    TD_UNROLL
    for (i32 j = 0; j < kChunk; ++j) count += opens(j) ? 1 : 0;
    if (count == 0) return;
    const u32 at = Hw::fetch_add(&shared.route_state.n_open, count);
    if (at + count > kOpenCapacity) return;
    u16* out = shared.open + at;
    TD_UNROLL
    for (i32 j = 0; j < kChunk; ++j) {
      if (opens(j)) *out++ = static_cast<u16>(first + j * stride);
    }
  }

  // Opens the groups that reach the bound. `own` has the maxima from 0, and is used up.
  TD_FN static void open_from(float bound, i32 n_groups, float (&own)[kChunk]) {
    TD_NO_UNROLL
    for (i32 base = 0; base < n_groups; base += kSpan) {
      if (base > 0) load_maxima(base, n_groups, own);
      open(base + Bins<Hw>::first_group(), Hw::kThreads, [&](i32 j) { return own[j] >= bound; });
    }
    Hw::barrier();
  }

  TD_FN static void open_from(float bound, i32 n_groups) {
    float own[kChunk];
    load_maxima(0, n_groups, own);
    open_from(bound, n_groups, own);
  }

  // Calls body(index, octet) for the open groups' octets, with two loads in flight.
  template <class Body>
  TD_FN static void each_octet(const RawRow& row, bool has_edits, Body body) {
    const i32 n_octets = n_open() * kOctetsInGroup;
    const auto index_of = [](i32 turn) {
      return Hw::shared().open[turn >> 3] * kOctetsInGroup + (turn & 7);
    };
    Hw::note_pass(n_open());
    with_reader(row, has_edits, Hw::shared().source, [&](auto load, auto decode) {
      TD_NO_UNROLL
      for (i32 turn = Hw::thread(); turn < n_octets; turn += 2 * Hw::kThreads) {
        const bool has_second = turn + Hw::kThreads < n_octets;
        const i32 first = index_of(turn);
        const i32 second = index_of(has_second ? turn + Hw::kThreads : turn);
        const RawOctet raw[2] = {load(first), load(second)};
        body(first, decode(first, raw[0]));
        if (has_second) body(second, decode(second, raw[1]));
      }
    });
  }

  // Lists the open groups' tokens that reach bound_in(group).
  template <class BoundIn>
  TD_FN static void collect(const RawRow& row, bool has_edits, BoundIn bound_in) {
    each_octet(row, has_edits,
               [=](i32 index, const Octet& octet) { add(index, octet, bound_in(index >> 3)); });
    Hw::barrier();
  }

  TD_FN static void add(const ListedToken& find) {
    if (const i32 at = reserve(1); at < kCapacity) set(at, find);
  }

 private:
  TD_FN static i32 reserve(i32 count) {
    return static_cast<i32>(
        Hw::fetch_add(&Hw::shared().route_state.n_found, static_cast<u32>(count)));
  }

  TD_FN static void add(i32 index, const Octet& octet, float bound) {
    // Counted in floats, since a warp has too few flag registers for eight comparisons.
    float places[kOctet + 1] = {};
    TD_UNROLL
    for (i32 i = 0; i < kOctet; ++i)
      places[i + 1] = places[i] + (octet.logits[i] >= bound ? 1.0F : 0.0F);
    if (places[kOctet] == 0) return;
    const auto count = static_cast<i32>(places[kOctet]);
    const i32 at = reserve(count);
    if (at + count > kCapacity) return;
    Key* out = storage() + at;
    TD_UNROLL
    for (i32 i = 0; i < kOctet; ++i) {
      if (places[i + 1] != places[i])
        *out++ = bits_as<Key>(ListedToken{index * kOctet + i, octet.logits[i]});
    }
  }
};

}  // namespace tokendraw::cuda
