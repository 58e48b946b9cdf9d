// Finds and sorts a row's best few tokens, as WideRow::best does. It is written for the fewest
// instructions: in a small batch a warp issues only one in about five cycles, and that sets the
// time.
#pragma once

#include "backend/cuda/passes/token_list.h"
#include "engine/routes/candidates.h"

namespace tokendraw::cuda {

template <class Hw>
class BestTokenSearch {
 public:
  // Finds the tokens from bound_from(b, top) up, where at least k tokens reach b or all do.
  // Needs the maxima in shared memory, all known, and Shared::route_state
  // zeroed.
  template <class BoundFrom>
  TD_FN static Candidates find(const RawRow& row, bool has_edits, i32 k, BoundFrom bound_from) {
    const i32 n_groups = group_of(row.n_vocab + kGroupSize - 1);
    float own[Pass::kChunk];
    float most = -kLargest;
    TD_NO_UNROLL
    for (i32 base = (n_groups - 1) & -Pass::kSpan; base >= 0; base -= Pass::kSpan) {
      Pass::load_maxima(base, n_groups, own);
      most = max_or_nan(most, maximum_of(own));
    }
    most = Bins<Hw>::fill(most);
    if (Hw::barrier_any(is_nan(most))) return {};

    const float reached = Bins<Hw>::kth(most, k);
    const float bound = bound_from(reached, from_sortable(Hw::shared().route_state.top));
    Pass::open_from(bound, n_groups, own);
    return collect(row, has_edits, bound, Hw::kThreads);
  }

  // Finds the open groups' tokens from the bound up, if there are at most `most`.
  TD_FN static Candidates collect(const RawRow& row, bool has_edits, float bound, i32 most) {
    if (Pass::n_open() > most) return {};
    Pass::collect(row, has_edits, [=](i32 /*group*/) { return bound; });
    const i32 count = Pass::count();
    return {count <= most ? count : 0, from_sortable(Hw::shared().route_state.top), bound};
  }

  // This thread's token of those found, or 0. This and `rank` need no more tokens than threads.
  TD_FN static Key own_key(const Candidates& tokens) {
    const ListedToken own = Pass::at(Hw::thread());
    return Hw::thread() < tokens.count ? make_key(own.logit, own.id) : 0;
  }

  // Puts the best k in the list, in order: a counting sort into buckets of logits, after which a
  // key counts only those in its own.
  TD_FN static void rank(const Candidates& tokens, i32 k) {
    struct alignas(Quad) Pair {
      Key keys[2];
    };
    Shared& shared = Hw::shared();
    const i32 n_found = tokens.count;
    const Key key = own_key(tokens);
    const bool real = Hw::thread() < n_found;
    // Infinities can make this NaN, but only for the lowest logits or for all of them. fminf puts
    // those in the last bucket, which keeps the order.
    const float place = (tokens.top - logit_of(key)) *
                        rough_quotient(Shared::RouteState::kBuckets, tokens.top - tokens.bound);
    const i32 bucket = real ? static_cast<i32>(fminf(place, Shared::RouteState::kBuckets - 1)) : 0;
    const u32 arrival = real ? Hw::fetch_add(&shared.route_state.counts[bucket], 1) : 0;
    Hw::barrier();

    Key* bucketed = Pass::storage();
    u32 begin = 0;
    u32 end = 0;
    // Zeros pad the keys to a multiple of 8.
    if ((Hw::thread() & -kWarpSize) < n_found) {
      const Quad* quads = reinterpret_cast<const Quad*>(shared.route_state.counts);
      const Quad own = quads[Hw::thread() & (kWarpSize - 1)];
      const Quad near = quads[bucket >> 2];
      const u32 own_total = own.words[0] + own.words[1] + own.words[2] + own.words[3];
      begin = Hw::shuffle(Hw::warp_sum_before(own_total), bucket >> 2);
      TD_UNROLL
      for (i32 i = 0; i < 3; ++i) begin += i < (bucket & 3) ? near.words[i] : 0;
      end = begin + shared.route_state.counts[bucket];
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
  using Pass = TokenList<Hw>;
};

}  // namespace tokendraw::cuda
