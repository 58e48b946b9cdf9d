// A row's passes on a GPU; engine/concepts.h states their contracts. One block calls them, and
// hands its crew a share of the wide ones. The state is all in shared memory.
#pragma once

#include "backend/cuda/passes/bins.h"
#include "backend/cuda/passes/crew.h"
#include "backend/cuda/passes/scan.h"

namespace tokendraw::cuda {

template <class Hw>
class Passes {
 public:
  using Team = BlockTeam<Hw>;

  // For a block on its own.
  Passes() = default;
  // For a step's leader, after the read.
  TD_FN static Passes with_crew() { return Passes(Hw::shared().route.has_crew); }

  TD_FN Team& team() { return team_; }
  TD_FN static const Source& source() { return Hw::shared().source; }
  TD_FN static Key* list() { return Hw::shared().list; }
  TD_FN static u32* counter() { return &Hw::shared().counter; }

  TD_FN void read_unmasked() {
    once(team_, [] {
      Hw::shared().source.mask = nullptr;
      Hw::shared().source.has_edits = false;
    });
    Hw::note_pass(source().n_groups());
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
    GroupShare<Hw>().each_octet({maxima, kOnlyUnknown}, [=](i32 index, const Octet& octet) {
      const float most = group_maximum<Hw>(maximum_of(octet.logits));
      if (index >= 0 && (index & (kOctetsInGroup - 1)) == 0) maxima[index >> 3] = most;
    });
  }

  // Spreads the groups over a few times k bins. At least k tokens reach the k-th largest bin's
  // maximum.
  TD_FN float bound_for(i32 k) {
    if (k > kMostUsualBest) return bound_by_histograms(*this, k);
    if (Hw::thread() == 0) Hw::shared().route_state.bound = 0;
    const float own = Bins<Hw>::fill(largest_of(Bins<Hw>::first_group(), Hw::kThreads, -kLargest));
    Hw::barrier();
    const float bound = Bins<Hw>::kth(own, k);
    Hw::barrier();
    return bound;
  }

  TD_FN static i32 count_open(Key floor) {
    Team team;
    const Groups groups{source().maxima, floor};
    return static_cast<i32>(sum_over(team, source().n_groups(), [=](i32 group) -> u64 {
      return groups.opens(group, groups.values[group]) ? 1 : 0;
    }));
  }

  template <class Reduction>
  TD_FN Reduction sweep(Key floor, Reduction empty) const {
    if constexpr (Crew<Hw>::template kCanRun<Sweep<Reduction>>) {
      return Crew<Hw>::lead(Sweep<Reduction>{floor, empty}, blocks_for(*this, floor));
    } else {
      return GroupShare<Hw>().sweep(floor, empty);
    }
  }

  // Runs a Gather, or a Histogram from empty buckets.
  template <class Pass>
  TD_FN void share(const Pass& pass) {
    const i32 n_blocks = blocks_for(*this, pass.wanted.group_floor());
    if constexpr (requires { pass.buckets; }) pass.clear(*this);
    Crew<Hw>::lead(pass, n_blocks);
  }

  template <class Map>
  TD_FN void rewrite(Key floor, Map map) const {
    if constexpr (Crew<Hw>::template kCanRun<Rewrite<Map>>) {
      Crew<Hw>::lead(Rewrite<Map>{floor, map}, blocks_for(*this, floor));
    } else {
      GroupShare<Hw>().rewrite(floor, map);
    }
  }

  template <class Ranges, class Map, class Sink>
  TD_FN static void visit(const Groups& groups, const Ranges& ranges, Map map, Sink sink) {
    GroupShare<Hw>().visit(groups, ranges, map, sink);
  }

  template <class Map>
  TD_FN static void store(const Groups& groups, float* out, Map map) {
    GroupShare<Hw>().each_octet(
        groups, [&, n_vocab = source().n_vocab](i32 index, const Octet& octet) {
          if (index < 0) return;
          TD_NO_UNROLL
          for (i32 i = 0; i < lesser(n_vocab - index * kOctet, i32{kOctet}); ++i) {
            out[index * kOctet + i] = map(index * kOctet + i, octet.at(i));
          }
        });
  }

 private:
  static constexpr i32 kChunk = 4;  // the groups that a thread looks at together

  TD_FN explicit Passes(bool has_crew) : has_crew_(has_crew) {}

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

  // How many blocks should run a pass from this floor. It syncs first.
  TD_OUTLINE static i32 blocks_for(Passes passes, Key floor) {
    Hw::barrier();
    if (!passes.has_crew_) return 1;
    const Shape& shape = Hw::shared().shape;
    const i32 n_open = floor == kAnyLive ? source().n_groups() : count_open(floor);
    return n_open > shape.most_groups_alone ? shape.n_blocks : 1;
  }

  // A histogram of the maxima tells which groups hold the best k. Likely tokens lie together, so
  // those groups may hold many times as many, and a histogram of their tokens then tells how far.
  TD_OUTLINE static float bound_by_histograms(Passes passes, i32 k) {
    using Counts = Histogram<ByRank, ByCount>;
    const DistanceBuckets buckets{largest_maximum()};
    const auto kth = [&] {
      const auto target = static_cast<u64>(k);
      return buckets.bound_of(bucket_reaching<DistanceBuckets>(passes.team_, list(), target).index);
    };
    Counts::clear(passes);
    Hw::barrier();
    Team::each(source().n_groups(), [=, maxima = source().maxima](i32 group) {
      if (maxima[group] > -kInfinity) Team::add(list() + buckets.of_value(maxima[group]), 1);
    });
    Hw::barrier();
    const Key floor = floor_at(kth());
    passes.share(Counts{{floor, {}, floor, ~Key{0}}, {}, buckets});
    return kth();
  }

  Team team_;
  bool has_crew_ = false;
};

}  // namespace tokendraw::cuda
