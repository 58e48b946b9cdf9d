// A block's passes over a row; engine/concepts.h states their contracts. After the scan the row
// is in L2, and a pass reads only the groups that it opens. The state is all in shared memory.
#pragma once

#include "backend/cuda/block/team.h"
#include "backend/cuda/passes/bins.h"
#include "backend/cuda/passes/scan.h"

namespace tokendraw::cuda {

template <class Hw>
class Passes {
 public:
  using Team = BlockTeam<Hw>;

  TD_FN Team& team() { return team_; }
  TD_FN static const Source& source() { return Hw::shared().source; }
  TD_FN static Key* list() { return Hw::shared().list; }
  TD_FN static u32* counter() { return &Hw::shared().counter; }

  TD_FN void read_unmasked() {
    once(team_, [] {
      Hw::shared().source.mask = nullptr;
      Hw::shared().source.has_edits = false;
    });
    scan_any<Hw>(RawRow::of(source()), 0, source().n_groups(), source().maxima);
  }

  TD_FN void start_edits() {
    if (source().has_edits) return;
    Team::each(source().n_groups(), [edited = source().edited](i32 group) { edited[group] = 0; });
    once(team_, [] { Hw::shared().source.has_edits = true; });
  }

  // Only the halves that `bits` touches are reported.
  TD_FN static u64 mark_edited(i32 group, u64 bits) {
    auto* halves = reinterpret_cast<u32*>(source().edited + group);
    const auto low = static_cast<u32>(bits);
    const auto high = static_cast<u32>(bits >> 32);
    if (low != 0 && high != 0)
      return Hw::fetch_or(halves, low) | u64{Hw::fetch_or(halves + 1, high)} << 32;
    const i32 half = low == 0 ? 1 : 0;
    return u64{Hw::fetch_or(halves + half, low | high)} << (32 * half);
  }

  TD_FN static float largest_maximum() {
    const float own = largest_of(Hw::thread(), Hw::kThreads, -kInfinity);
    return from_sortable(Team::max(is_nan(own) ? ~0U : sortable(own)));
  }

  TD_FN static void refresh() {
    float* maxima = source().maxima;
    each_octet({maxima, kOnlyUnknown}, [=](i32 index, const Octet& octet) {
      const float most = group_maximum<Hw>(octet);
      if (index >= 0 && (index & (kOctetsInGroup - 1)) == 0) maxima[index >> 3] = most;
    });
  }

  // Spreads the groups over a few times k bins. At least k tokens reach the k-th largest bin's
  // maximum.
  TD_FN static float bound_for(i32 k) {
    if (k > kMostUsualBest) return bound_by_sorting(k);
    if (Hw::thread() == 0) Hw::shared().route_state.bound = 0;
    const float own = Bins<Hw>::fill(largest_of(Bins<Hw>::first_group(), Hw::kThreads, -kLargest));
    Hw::barrier();
    const float bound = Bins<Hw>::kth(own, k);
    Hw::barrier();
    return bound;
  }

  template <class Reduction>
  TD_FN Reduction sweep(Key floor, Reduction reduction) {
    const RawRow row = RawRow::of(source());
    if (floor == kAnyLive && row.is_plain() && row.n_vocab % kOctet == 0 && !source().has_edits) {
      sweep_plain(row, reduction);
      return reduction;
    }
    each_octet({source().maxima, floor}, [&](i32 index, Octet octet) {
      if (floor != kAnyLive) apply_floor(octet, index, floor);
      TD_UNROLL
      for (const float logit : octet.logits) reduction.add(logit);
    });
    reduction.join(team_);
    return reduction;
  }

  template <class Ranges, class Map, class Sink>
  TD_FN static void visit(const Groups& groups, const Ranges& ranges, Map map, Sink sink) {
    each_octet(groups, [&](i32 index, const Octet& octet) {
      const LogitRange range = ranges.in(greater(index, 0) >> 3);
      u32 wanted = 0;
      TD_UNROLL
      for (i32 i = 0; i < kOctet; ++i) wanted |= range.holds(octet.logits[i]) ? 1U << i : 0;
      for (; wanted != 0; wanted &= wanted - 1) {
        const i32 i = lowest_bit(wanted);
        sink(index * kOctet + i, map(index * kOctet + i, octet.at(i)));
      }
    });
  }

  template <class Map>
  TD_FN static void store(const Groups& groups, float* out, Map map) {
    each_octet(groups, [&, n_vocab = source().n_vocab](i32 index, const Octet& octet) {
      if (index < 0) return;
      TD_NO_UNROLL
      for (i32 i = 0; i < lesser(n_vocab - index * kOctet, i32{kOctet}); ++i) {
        out[index * kOctet + i] = map(index * kOctet + i, octet.at(i));
      }
    });
  }

 private:
  static constexpr i32 kChunk = 4;  // the groups that a thread looks at together

  // The largest of `least` and every stride-th maximum.
  TD_FN static float largest_of(i32 first, i32 stride, float least) {
    const float* maxima = source().maxima;
    const i32 n_groups = source().n_groups();
    TD_NO_UNROLL
    for (i32 base = first; base < n_groups; base += kChunk * stride) {
      float chunk[kChunk];
      TD_UNROLL
      for (i32 j = 0; j < kChunk; ++j)
        chunk[j] = base + j * stride < n_groups ? maxima[base + j * stride] : -kInfinity;
      least = max_or_nan(least, maximum_of(chunk));
    }
    return least;
  }

  // The whole row, with no list of groups.
  template <class Reduction>
  TD_FN void sweep_plain(const RawRow& row, Reduction& reduction) {
    const i32 last = row.n_vocab / kOctet - 1;
    const auto load = [&](i32 octet) { return load_whole(row, row.type, lesser(octet, last)); };
    RawOctet ahead[2] = {load(Hw::thread()), load(Hw::thread() + Hw::kThreads)};
    TD_NO_UNROLL
    for (i32 index = Hw::thread(); index <= last; index += Hw::kThreads) {
      const Octet octet = widened(ahead[0], row.type);
      ahead[0] = ahead[1];
      ahead[1] = load(index + 2 * Hw::kThreads);
      TD_UNROLL
      for (const float logit : octet.logits) reduction.add(logit);
    }
    reduction.join(team_);
  }

  TD_OUTLINE static float bound_by_sorting(i32 k) {
    const i32 n_bins = 1 << bit_width(static_cast<u64>(k) * 2 - 1);
    auto* bins = reinterpret_cast<u32*>(list());
    Hw::barrier();
    Team::each(n_bins, [=](i32 bin) { bins[bin] = sortable(largest_of(bin, n_bins, -kLargest)); });
    Team::sort(bins, n_bins);
    return from_sortable(bins[k - 1]);
  }

  // Calls body(index, octet) for the octets of the open groups, with barriers before and after.
  // Whole warps call it; a thread with no octet gets a negative index and logits of -inf.
  template <class Body>
  TD_FN static void each_octet(const Groups& groups, Body body) {
    static_assert(kOpenCapacity % (kChunk * Hw::kThreads) == 0);
    Shared& shared = Hw::shared();
    const i32 n_groups = source().n_groups();
    TD_NO_UNROLL
    for (i32 base = 0; base < n_groups; base += kOpenCapacity) {
      if (Hw::thread() == 0) shared.n_open = 0;
      Hw::barrier();
      const i32 end = lesser(n_groups, base + kOpenCapacity);
      TD_NO_UNROLL
      for (i32 first = base + Hw::thread(); first < end; first += kChunk * Hw::kThreads) {
        u32 opens = 0;
        TD_UNROLL
        for (i32 j = 0; j < kChunk; ++j) {
          const i32 group = first + j * Hw::kThreads;
          opens |= groups.opens(group, group < end ? groups.values[group] : 0) & (group < end)
                       ? 1U << j
                       : 0;
        }
        if (opens == 0) continue;
        u32 at = Hw::fetch_add(&shared.n_open, static_cast<u32>(count_bits(opens)));
        for (; opens != 0; opens &= opens - 1) {
          shared.open[at++] = static_cast<u16>(first + lowest_bit(opens) * Hw::kThreads);
        }
      }
      Hw::barrier();
      read_open(static_cast<i32>(shared.n_open) * kOctetsInGroup, body);
      Hw::barrier();
    }
  }

  // A thread keeps kAhead loads in flight while it works on an octet.
  template <class Body>
  TD_FN static void read_open(i32 n_octets, Body& body) {
    constexpr i32 kAhead = 2;
    const RawRow row = RawRow::of(source());
    const bool has_edits = source().has_edits;
    const auto index_of = [=](i32 turn) {
      return turn < n_octets
                 ? Hw::shared().open[turn >> 3] * kOctetsInGroup + (turn & (kOctetsInGroup - 1))
                 : -1;
    };
    i32 index[kAhead];
    RawOctet raw[kAhead];
    TD_UNROLL
    for (i32 j = 0; j < kAhead; ++j) {
      index[j] = index_of(Hw::thread() + j * Hw::kThreads);
      raw[j] = load_octet(row, row.type, index[j]);
    }
    TD_NO_UNROLL
    for (i32 turn = Hw::thread(); (turn & -kWarpSize) < n_octets; turn += Hw::kThreads) {
      const i32 current = index[0];
      const Octet octet = decoded(source(), has_edits, row.type, current, raw[0]);
      TD_UNROLL
      for (i32 j = 1; j < kAhead; ++j) {
        index[j - 1] = index[j];
        raw[j - 1] = raw[j];
      }
      index[kAhead - 1] = index_of(turn + kAhead * Hw::kThreads);
      raw[kAhead - 1] = load_octet(row, row.type, index[kAhead - 1]);
      body(current, octet);
    }
  }

  Team team_;
};

}  // namespace tokendraw::cuda
