// One block's loops over its share of a row's groups. After the scan the row is in L2, and a pass
// reads only the groups that it opens.
#pragma once

#include "backend/cuda/block/team.h"
#include "backend/cuda/passes/octet.h"

namespace tokendraw::cuda {

// The groups first, first + stride, and so on. Shares interleave, since a vocabulary's likely
// tokens lie together. engine/concepts.h states the contracts of the passes.
template <class Hw>
class GroupShare {
 public:
  using Team = BlockTeam<Hw>;

  // The whole row.
  GroupShare() = default;
  TD_FN GroupShare(i32 first, i32 stride) : first_(first), stride_(stride) {}

  [[nodiscard]] TD_FN bool is_crews() const { return first_ > 0; }

  TD_FN Team& team() { return team_; }
  TD_FN static const Source& source() { return Hw::shared().source; }
  TD_FN static Key* list() { return Hw::shared().list; }

  template <class Reduction>
  TD_FN Reduction sweep(Key floor, Reduction reduction) {
    const RawRow row = RawRow::of(source());
    if (floor == kAnyLive && row.is_plain() && row.n_vocab % kOctet == 0 && !source().has_edits) {
      sweep_plain(row, reduction);
    } else {
      each_octet({source().maxima, floor}, [&](i32 index, Octet octet) {
        if (floor != kAnyLive) apply_floor(octet, index, floor);
        TD_UNROLL
        for (const float logit : octet.logits) reduction.add(logit);
      });
    }
    reduction.join(team_);
    return reduction;
  }

  template <class Ranges, class Map, class Sink>
  TD_FN void visit(const Groups& groups, const Ranges& ranges, Map map, Sink sink) const {
    bool wants_more = true;
    each_octet(groups, [&](i32 index, const Octet& octet) {
      const LogitRange range = ranges.in(greater(index, 0) >> 3);
      u32 wanted = 0;
      TD_UNROLL
      for (i32 i = 0; i < kOctet; ++i) wanted |= range.holds(octet.logits[i]) ? 1U << i : 0;
      for (; wanted != 0 && wants_more; wanted &= wanted - 1) {
        const i32 i = lowest_bit(wanted);
        wants_more = sink(index * kOctet + i, map(index * kOctet + i, octet.at(i)));
      }
    });
  }

  template <class Map>
  TD_FN void rewrite(Key floor, Map map) const {
    each_octet({source().maxima, floor}, [map, row = source()](i32 index, const Octet& octet) {
      float most = -kInfinity;
      TD_NO_UNROLL
      for (i32 i = 0; i < (index >= 0 ? i32{kOctet} : 0); ++i) {
        const float logit = map(index * kOctet + i, octet.at(i));
        row.overlay[index * kOctet + i] = logit;
        most = max_or_nan(most, logit);
      }
      most = group_maximum<Hw>(most);
      // The group's other threads have read its `edited` bits.
      Hw::warp_barrier();
      if (index < 0 || index % kOctetsInGroup != 0) return;
      row.maxima[index >> 3] = most;
      row.edited[index >> 3] = ~u64{0};
    });
  }

  // Calls body(index, octet) for the octets of the open groups, with barriers before and after.
  // Whole warps call it; a thread with no octet gets a negative index and logits of -inf.
  template <class Body>
  TD_FN void each_octet(const Groups& groups, Body body) const {
    constexpr i32 kChunk = 4;  // the groups that a thread looks at together
    static_assert(kOpenCapacity % (kChunk * Hw::kThreads) == 0);
    Shared& shared = Hw::shared();
    const i32 n_groups = source().n_groups();
    const i32 apart = Hw::kThreads * stride_;
    i32 base = first_;
    TD_NO_UNROLL
    do {
      if (Hw::thread() == 0) shared.n_open = 0;
      Hw::barrier();
      const i32 end = lesser(n_groups, base + kOpenCapacity * stride_);
      TD_NO_UNROLL
      for (i32 first = base + Hw::thread() * stride_; first < end; first += kChunk * apart) {
        u32 opens = 0;
        TD_UNROLL
        for (i32 j = 0; j < kChunk; ++j) {
          const i32 group = first + j * apart;
          opens |= groups.opens(group, group < end ? groups.values[group] : 0) & (group < end)
                       ? 1U << j
                       : 0;
        }
        if (opens == 0) continue;
        u32 at = Hw::fetch_add(&shared.n_open, static_cast<u32>(count_bits(opens)));
        for (; opens != 0; opens &= opens - 1) {
          shared.open[at++] = static_cast<u16>(first + lowest_bit(opens) * apart);
        }
      }
      Hw::barrier();
      Hw::note_pass(static_cast<i32>(shared.n_open));
      read_open(static_cast<i32>(shared.n_open) * kOctetsInGroup, body);
      Hw::barrier();
      base = end;
    } while (base < n_groups);
  }

 private:
  // The whole share, with no list of groups.
  template <class Reduction>
  TD_FN void sweep_plain(const RawRow& row, Reduction& reduction) const {
    const i32 last = row.n_vocab / kOctet - 1;
    const i32 apart = Hw::kThreads * stride_;
    const auto load = [&](i32 octet) { return load_whole(row, row.type, lesser(octet, last)); };
    i32 index = (first_ + (Hw::thread() >> 3) * stride_) * kOctetsInGroup + (Hw::thread() & 7);
    RawOctet ahead[2] = {load(index), load(index + apart)};
    Hw::note_pass(ceil_div(source().n_groups(), stride_));
    TD_NO_UNROLL
    for (; index <= last; index += apart) {
      const Octet octet = widened(ahead[0], row.type);
      ahead[0] = ahead[1];
      ahead[1] = load(index + 2 * apart);
      TD_UNROLL
      for (const float logit : octet.logits) reduction.add(logit);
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
  i32 first_ = 0;
  i32 stride_ = 1;
};

}  // namespace tokendraw::cuda
