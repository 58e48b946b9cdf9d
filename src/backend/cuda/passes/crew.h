// Shares a wide pass among the blocks that read the row. The first block, the leader, runs the
// stages. The others, its crew, wait for orders. Each pass is two cluster barriers:
//
//   leader                                  crew
//   writes the order into each one's memory
//   ------------------------ barrier ------------------------
//   runs its share                          runs its share, and hands its result to the leader
//   ------------------------ barrier ------------------------
//   joins the results
//
// A barrier releases and acquires across the cluster, so it also publishes the leader's edits, in
// shared and in global memory. Only a cluster has a crew, since only its blocks are sure to run at
// the same time. No block's memory is touched after it may have ended: the crew uses the leader's
// only between those barriers, and ends only at an order to, which is the leader's last.
#pragma once

#include "backend/cuda/passes/group_share.h"
#include "backend/cuda/passes/rough_mass.h"

namespace tokendraw::cuda {

template <class Reduction>
struct Sweep {
  Key floor;
  Reduction empty;
};

// A pass that edits every token of the open groups.
template <class Map>
struct Rewrite {
  Key floor;
  Map map;

  template <class Hw>
  TD_FN void run(const GroupShare<Hw>& share) const {
    share.rewrite(floor, map);
  }
};

// The passes that a crew can be ordered to run. Any other runs on the leader alone.
template <class... Reductions, class... Changes>
StageList<Sweep<Reductions>..., Rewrite<SurvivorsChange<Changes>>..., Sweep<Nucleus::RoughSplit>,
          Sweep<RoughWeightReduction>, Gather<ByRank>, Gather<ByDistance>,
          Histogram<ByRank, ByCount>, Histogram<ByRank, ByMass>, Histogram<ByDistance, ByCount>,
          Histogram<ByDistance, ByMass>>
    crew_passes(StageList<Reductions...>, StageList<Changes...>);
using CrewPasses = decltype(crew_passes(StageReductions(), StageRewrites()));

template <class Hw>
class Crew {
 public:
  template <class Pass>
  static constexpr bool kCanRun = kPlaceIn<Pass, CrewPasses> >= 0;

  // For the leader of `n_blocks`, which may be itself alone. The block has synced since it
  // last read what the pass writes, and it syncs after the pass.
  template <class Pass>
  TD_OUTLINE static auto lead(Pass pass, i32 n_blocks) {
    if (n_blocks > 1) give_order(for_crew(pass), n_blocks);
    const auto own = run(pass, GroupShare<Hw>(0, n_blocks));
    if (n_blocks == 1) return own;
    Hw::cluster_barrier();
    return joined(pass, own, n_blocks);
  }

  TD_FN static void dismiss(i32 n_blocks) {
    if (is_messenger(n_blocks)) Hw::in_block(&Hw::shared().order, Hw::thread())->kind = kDismissal;
    Hw::cluster_barrier();
  }

  // All that a block of the crew does after the read.
  TD_FN static void serve(i32 n_blocks) {
    const Order& order = Hw::shared().order;
    TD_NO_UNROLL
    for (;;) {
      Hw::cluster_barrier();
      if (order.kind == kDismissal) return;
      any_stage(CrewPasses(), [&](auto type) {
        using Pass = typename decltype(type)::type;
        if (order.kind != kPlaceIn<Pass, CrewPasses>) return false;
        const Pass pass = *reinterpret_cast<const Pass*>(order.pass);
        hand_in(pass, run(pass, GroupShare<Hw>(Hw::block_in_row(), n_blocks)));
        return true;
      });
      Hw::cluster_barrier();
    }
  }

 private:
  using Order = Shared::Order;
  // The result of a pass that leaves its findings in memory.
  struct Written {};

  static constexpr i32 kDismissal = -1;

  // The leader's thread i writes to block i.
  TD_FN static bool is_messenger(i32 n_blocks) {
    return Hw::thread() > 0 && Hw::thread() < n_blocks;
  }

  template <class T>
  TD_FN static T* in_leader(T* own) {
    return Hw::in_block(own, 0);
  }

  template <class Pass>
  TD_FN static void give_order(const Pass& pass, i32 n_blocks) {
    static_assert(sizeof(Pass) <= sizeof(Order::pass) && alignof(Pass) <= alignof(Order));
    if (is_messenger(n_blocks)) {
      Shared* theirs = Hw::in_block(&Hw::shared(), Hw::thread());
      Source source = Hw::shared().source;
      source.maxima = in_leader(source.maxima);
      source.edited = in_leader(source.edited);
      theirs->source = source;
      theirs->order.kind = kPlaceIn<Pass, CrewPasses>;
      *reinterpret_cast<Pass*>(theirs->order.pass) = pass;
    }
    Hw::cluster_barrier();
  }

  // ---- For each kind of pass: the crew's copy of it, a block's work, and how results are joined.

  template <class Pass>
  TD_FN static Pass for_crew(const Pass& pass) {
    return pass;
  }

  // The crew appends to the leader's keys.
  template <class Ranking>
  TD_FN static Gather<Ranking> for_crew(Gather<Ranking> pass) {
    if (pass.keys == Hw::shared().list) pass.keys = in_leader(pass.keys);
    pass.counter = in_leader(pass.counter);
    return pass;
  }

  template <class Pass>
  TD_OUTLINE static Written run(Pass pass, GroupShare<Hw> share) {
    // The leader's histogram is cleared before the order, as the crew adds to it.
    if constexpr (requires { pass.buckets; }) {
      if (share.is_crews()) pass.clear(share);
    }
    pass.run(share);
    return {};
  }

  template <class Reduction>
  TD_OUTLINE static Reduction run(Sweep<Reduction> pass, GroupShare<Hw> share) {
    return share.sweep(pass.floor, pass.empty);
  }

  template <class Pass>
  TD_FN static void hand_in(const Pass& /*pass*/, Written /*result*/) {}

  template <class Ranking, class Amount>
  TD_FN static void hand_in(const Histogram<Ranking, Amount>& /*pass*/, Written /*result*/) {
    u64* own = Hw::shared().list;
    BlockTeam<Hw>::each(DistanceBuckets::kCount, [own, all = in_leader(own)](i32 i) {
      BlockTeam<Hw>::add(all + i, own[i]);
    });
  }

  template <class Reduction>
  TD_FN static void hand_in(const Sweep<Reduction>& /*pass*/, const Reduction& result) {
    static_assert(sizeof(Reduction) <= sizeof(Shared::handed_in[0]));
    if (Hw::thread() == 0)
      *reinterpret_cast<Reduction*>(in_leader(&Hw::shared())->handed_in[Hw::block_in_row()]) =
          result;
  }

  template <class Pass>
  TD_FN static Written joined(const Pass& /*pass*/, Written own, i32 /*n_blocks*/) {
    return own;
  }

  // Every warp joins them for itself, a block to a lane.
  template <class Reduction>
  TD_FN static Reduction joined(const Sweep<Reduction>& pass, const Reduction& own, i32 n_blocks) {
    const i32 lane = Hw::thread() & (kWarpSize - 1);
    Reduction part = lane == 0 ? own : pass.empty;
    if (lane > 0 && lane < n_blocks)
      part = *reinterpret_cast<const Reduction*>(Hw::shared().handed_in[lane]);
    WarpTeam<Hw> warp;
    part.join(warp);
    return part;
  }
};

}  // namespace tokendraw::cuda
