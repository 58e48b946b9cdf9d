// A block's passes over a row; engine/wide_row.h states their contracts. After the scan the row is
// in L2, and a pass reads only the groups that it opens.
#pragma once

#include "cuda/scan.h"
#include "cuda/team.h"

namespace tokendraw::cuda {

template <class Hw>
class Passes {
 public:
  using Team = BlockTeam<Hw>;

  // The maxima have been filled in.
  TD_FN explicit Passes(const Source& source) : source_(source) {}

  TD_FN Team& team() { return team_; }

  // The compiler can tell here that the list is in shared memory.
  [[nodiscard]] TD_FN Source source() const {
    Source source = source_;
    source.list = Hw::shared().list;
    source.counter = &Hw::shared().counter;
    return source;
  }

  TD_FN void read_unmasked() {
    source_.mask = nullptr;
    source_.has_edits = false;
    Hw::barrier();
    scan_any<Hw>(source_, 0, source_.n_groups(), source_.maxima);
  }

  TD_FN void start_edits() {
    if (source_.has_edits) return;
    Team::each(source_.n_groups(), [&](i32 group) { source_.edited[group] = 0; });
    Hw::barrier();
    source_.has_edits = true;
  }

  // Only the halves that `bits` touches are reported.
  TD_FN u64 mark_edited(i32 group, u64 bits) {
    auto* halves = reinterpret_cast<u32*>(source_.edited + group);
    const auto low = static_cast<u32>(bits);
    const auto high = static_cast<u32>(bits >> 32);
    return (low != 0 ? Hw::fetch_or(halves, low) : 0) |
           u64{high != 0 ? Hw::fetch_or(halves + 1, high) : 0} << 32;
  }

  TD_FN void refresh() {
    each_octet({source_.maxima, ~Key{0}}, [&](i32 index, const Octet& octet) {
      const float most = group_maximum<Hw>(octet);
      if (index >= 0 && index % kOctetsInGroup == 0) source_.maxima[index / kOctetsInGroup] = most;
    });
  }

  // Deals the groups into bins, a few times k of them, and takes the k-th largest bin.
  TD_FN float bound_for(i32 k) {
    constexpr i32 kSplit = 4;  // threads to a bin
    constexpr i32 kBins = Hw::kThreads / kSplit;
    const i32 n_groups = source_.n_groups();
    if (k > n_groups) return -kLargest;
    if (k > kBins / 2) return bound_by_sorting(source_.maxima, n_groups, k);
    const i32 bin = Hw::thread() / kSplit;
    const i32 share = Hw::thread() % kSplit;
    u32 own = largest_of(source_.maxima, bin + share * kBins, n_groups, Hw::kThreads);
    own = greater(own, Hw::shuffle_xor(own, 1));
    own = greater(own, Hw::shuffle_xor(own, 2));
    auto* bins = reinterpret_cast<Quad*>(Hw::shared().open);
    if (share == 0) bins[bin / 4].words[bin % 4] = own;
    Hw::barrier();
    u32 reaching = 0;
    TD_UNROLL
    for (i32 i = 0; i < kBins / 4 / kSplit; ++i) {
      const Quad others = bins[i * kSplit + share];
      TD_UNROLL
      for (const u32 other : others.words) reaching += other >= own ? 1 : 0;
    }
    reaching += Hw::shuffle_xor(reaching, 1);
    reaching += Hw::shuffle_xor(reaching, 2);
    return from_ordered(Team::max(reaching >= static_cast<u32>(k) ? own : 0));
  }

  template <class Tally>
  TD_FN Tally sweep(Key floor, Tally tally) {
    each_octet({source_.maxima, floor}, [&](i32 index, const Octet& octet) {
      TD_UNROLL
      for (i32 i = 0; i < kOctet; ++i) {
        const float logit = octet.logits[i];
        tally.add(admits(floor, logit, index * kOctet + i) ? logit : -kInfinity);
      }
    });
    tally.join(team_);
    return tally;
  }

  template <class Map, class Sink>
  TD_FN void visit(const Groups& groups, const Range& range, Map map, Sink sink) {
    each_octet(groups, [&](i32 index, const Octet& octet) {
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
  TD_FN void store(const Groups& groups, float* out, Map map) {
    each_octet(groups, [&](i32 index, const Octet& octet) {
      if (index < 0) return;
      TD_NO_UNROLL
      for (i32 i = 0; i < lesser(source_.n_vocab - index * kOctet, i32{kOctet}); ++i) {
        out[index * kOctet + i] = map(index * kOctet + i, octet.at(i));
      }
    });
  }

 private:
  // ordered() of the largest of every stride-th maximum, and at least that of -kLargest.
  TD_FN static u32 largest_of(const float* maxima, i32 first, i32 end, i32 stride) {
    float most = -kLargest;
    for (i32 group = first; group < end; group += stride) most = max_or_nan(most, maxima[group]);
    return ordered(most);
  }

  TD_OUTLINE static float bound_by_sorting(const float* maxima, i32 n_groups, i32 k) {
    const i32 n_bins = lesser(1 << bit_width(static_cast<u64>(k) * 2 - 1), n_groups);
    auto* bins = reinterpret_cast<u32*>(Hw::shared().list);
    Hw::barrier();
    Team::each(n_bins, [=](i32 bin) { bins[bin] = largest_of(maxima, bin, n_groups, n_bins); });
    Team::sort(bins, n_bins);
    return from_ordered(bins[k - 1]);
  }

  // Calls body(index, octet) for the octets of the open groups, with barriers before and after.
  // Whole warps call it; a thread with no octet gets index -1 and logits of -inf.
  template <class Body>
  TD_FN void each_octet(const Groups& groups, Body body) {
    Shared& shared = Hw::shared();
    const i32 n_groups = source_.n_groups();
    TD_NO_UNROLL
    for (i32 base = 0; base < n_groups; base += kOpenCapacity) {
      if (Hw::thread() == 0) shared.n_open = 0;
      Hw::barrier();
      u32 opens = 0;
      for (i32 j = 0; j * Hw::kThreads < lesser(n_groups - base, i32{kOpenCapacity}); ++j) {
        const i32 group = base + j * Hw::kThreads + Hw::thread();
        opens |= groups.opens(lesser(group, n_groups - 1)) & (group < n_groups) ? 1U << j : 0;
      }
      if (opens != 0) {
        u32 at = Hw::fetch_add(&shared.n_open, static_cast<u32>(count_bits(opens)));
        for (; opens != 0; opens &= opens - 1) {
          shared.open[at++] = static_cast<u16>(lowest_bit(opens) * Hw::kThreads + Hw::thread());
        }
      }
      Hw::barrier();
      read_open(base, static_cast<i32>(shared.n_open) * kOctetsInGroup, body);
      Hw::barrier();
    }
  }

  // Each octet is loaded while the one before it is worked on.
  template <class Body>
  TD_FN void read_open(i32 base, i32 n_octets, Body& body) {
    const i32 lane = Hw::thread() % kWarpSize;
    i32 index = -1;
    RawOctet raw{};
    TD_NO_UNROLL
    for (i32 next = Hw::thread(); next - lane < n_octets + Hw::kThreads; next += Hw::kThreads) {
      const i32 current = index;
      const RawOctet loaded = raw;
      index = -1;
      raw.allowed = 0;
      if (next < n_octets) {
        index = (base + Hw::shared().open[next / kOctetsInGroup]) * kOctetsInGroup +
                next % kOctetsInGroup;
        raw = load(source_, index);
      }
      if (next >= Hw::kThreads) body(current, decode(source_, greater(current, 0), loaded));
    }
  }

  static_assert(kOpenCapacity / Hw::kThreads <= 32, "a thread notes its open groups in one word");

  Source source_;
  Team team_;
};

}  // namespace tokendraw::cuda
