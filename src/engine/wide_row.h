// The primitives that stages are written in, over a row of any size. The survivors are the tokens
// whose key is at least a floor.
//
// A back end supplies the Passes, which every member of its team calls together:
//   team(), source()
//   list(), counter()               kListCapacity keys and a word that the team shares
//   largest_maximum()               NaN where any is
//   refresh()                       recomputes the maxima that are NaN
//   bound_for(k)                    a logit that at least k groups' maxima reach, or -kLargest
//   sweep(floor, tally)             the joined tally of the tokens that the floor admits
//   visit(groups, range, map, sink) sink(id, map(id, logit)) for the tokens of the open groups in
//                                   the range; a sink that returns false may end the visit
//   store(groups, out, map)         out[id] = map(id, logit) for every token of the open groups
//   start_edits(), mark_edited(group, bits)   which returns the group's earlier bits
#pragma once

#include "engine/nucleus.h"
#include "engine/outlined.h"
#include "engine/race.h"
#include "engine/scale.h"

namespace tokendraw {

template <class Passes>
class WideRow : public Scale {
 public:
  // The passes have read the row, so the group maxima are there.
  TD_FN explicit WideRow(const Passes& passes) : passes_(passes) {}

  [[nodiscard]] TD_FN auto& team() { return passes_.team(); }
  [[nodiscard]] TD_FN Passes& passes() { return passes_; }

  // ---- Edits: begin_edits, any number of the next three, then check before anything else.

  // Makes cuts and temperature part of the logits, so that an edit re-ranks only the survivors.
  TD_FN void begin_edits() {
    team().sync();
    if (floor_ != kAnyLive || nucleus_.is_waiting() || temperature_.value() != 1) {
      replace([scale = static_cast<const Scale&>(*this)](Token, float logit) {
        return scale.heated(logit);
      });
    }
    passes_.start_edits();
  }

  // One member calls it. Within a stage, only bans may name a token twice.
  TD_FN void edit(Token id, Edit change) {
    const Source& source = passes_.source();
    edit_in(source, {id, change}, source.raw(id));
  }

  // Applies edit_for(i), a TokenEdit, for i in [0, n), and passes over those with no token.
  template <class EditFor>
  TD_FN void edit_each(i32 n, EditFor edit_for) {
    struct Fetched {
      TokenEdit edit;
      float raw;
    };
    team().each_fetched(
        n,
        [=, source = passes_.source()](i32 i) {
          const TokenEdit edit = edit_for(i);
          return Fetched{edit, source.raw(greater(edit.token, 0))};
        },
        [this, source = passes_.source()](const Fetched& fetched) {
          if (fetched.edit.token != kNoToken) edit_in(source, fetched.edit, fetched.raw);
        });
  }

  // Bans the tokens whose bit is clear in allowed(group).
  template <class Allowed>
  TD_FN void allow_only(Allowed allowed) {
    const Source& source = passes_.source();
    team().sync();
    team().each(source.n_groups(), [&](i32 group) {
      const u64 banned = ~allowed(group);
      if (banned == 0 || source.maxima[group] == -kInfinity) return;
      source.maxima[group] = banned == ~u64{0} ? -kInfinity : kUnknownMaximum;
      if (banned == ~u64{0}) return;
      passes_.mark_edited(group, banned);
      float* members = source.overlay + i64{group} * kGroupSize;
      for (i32 i = 0; i < kGroupSize; ++i)
        members[i] = ((banned >> i) & 1) != 0 ? -kInfinity : members[i];
    });
  }

  [[nodiscard]] TD_FN bool is_live(Token id) { return passes_.source().logit(id) != -kInfinity; }

  // Finds the top after the read or after edits. Only an ok row may be used further.
  TD_FN Status check() {
    team().sync();
    top_ = passes_.largest_maximum();
    if (is_nan(top_)) {
      top_ = outlined(*this, [](WideRow& row) {
        row.passes_.refresh();
        return row.passes_.largest_maximum();
      });
    }
    if (is_nan(top_)) return Status::nan;
    return top_ == -kInfinity ? Status::no_candidate : Status::ok;
  }

  // ---- Measures of the survivors.

  // See stages/tallies.h.
  template <class Tally>
  TD_FN Tally tally(Tally empty) {
    return outlined(*this,
                    [=](WideRow& row) { return row.passes_.sweep(row.settled_floor(), empty); });
  }

  // How many have a key of at least `floor` and pass test(id).
  template <class Test>
  TD_FN i32 count_from(Key floor, Test test) {
    return outlined(*this, [=](WideRow& row) {
      const Key from = greater(floor, row.settled_floor());
      u64 count = 0;
      row.visit_from(from, [&](Token id, u32) { count += test(id) ? 1 : 0; });
      return static_cast<i32>(row.team().sum(count));
    });
  }

  // The best `count`, which is at most kShortLimit. It is valid until the next primitive.
  TD_FN Head head(i32 count) {
    const i32 size =
        outlined(*this, [=](WideRow& row) { return row.list_best(row.settled_floor(), count); });
    return {passes_.list(), size};
  }

  // A floor that admits the best `rank`; the key of that token where there are so many.
  TD_FN Key key_at(i32 rank) {
    return outlined(*this, [=](WideRow& row) { return row.key_within(row.settled_floor(), rank); });
  }

  // Writes ordered(logit) of each, descending, and returns how many they are.
  TD_FN i32 sort_into(u32* sorted) {
    return outlined(*this, [=](WideRow& row) {
      const Key floor = row.settled_floor();
      auto& team = row.team();
      u32* counter = row.passes_.counter();
      if (team.rank() == 0) *counter = 0;
      row.visit_from(floor,
                     [=, &team](Token, u32 order) { sorted[team.fetch_add(counter, 1)] = order; });
      const auto count = static_cast<i32>(*counter);
      team.sort(sorted, count);
      return count;
    });
  }

  // ---- Cuts. Each keeps at least one token.

  TD_FN void keep_first(i32 count) {
    if (count == 1) nucleus_ = {};  // it always holds the best
    if (count > kShortLimit) {
      if (count < passes_.source().n_vocab) floor_ = key_at(count);
      return;
    }
    listed_ = list_best(settled_floor(), count);
    floor_ = passes_.list()[listed_ - 1];
  }

  // Keeps the logits from this one up, and at least min_keep tokens. Like a waiting nucleus it is a
  // prefix, so the two can be applied in either order.
  TD_FN void keep_from(float logit, i32 min_keep) {
    Key cut = floor_at(logit);
    if (min_keep > 1 || !(logit <= top_))
      cut = lesser(cut, key_within(floor_, greater(min_keep, 1)));
    floor_ = greater(floor_, cut);
  }

  // Keeps the shortest prefix with a share p of the mass, and at least min_keep tokens.
  TD_FN void keep_mass(float p, i32 min_keep) {
    const Key floor = settled_floor();
    nucleus_ = {p, weigher(), floor, min_keep > 1 ? key_within(floor, min_keep) : ~Key{0}};
  }

  // Keeps those nearest the logit top + offset that have the target mass, and at least min_keep.
  TD_FN void keep_nearest(float offset, Mass target, i32 min_keep) {
    const ByDistance order{top_, offset};
    const Key last = outlined(*this, [=](WideRow& row) {
      const Key floor = row.settled_floor();
      const Key high = make_key(0, 0);
      const Key cut =
          select(row.passes_, floor, order, kAnyLive, high, ByMass{row.weigher()}, target);
      if (min_keep <= 1) return cut;
      return lesser(cut, select(row.passes_, floor, order, kAnyLive, high, ByCount{},
                                static_cast<u64>(min_keep)));
    });
    rewrite(kAnyLive, [=](Token id, float logit) {
      return admits(last, logit_of(order.key(logit, id)), id) ? logit : -kInfinity;
    });
  }

  // ---- Changes that do not keep the ranking.

  // Gives survivors the logit change(id, logit), where -inf removes one and at least one stays.
  // The change must leave alone those with a key below `from`. It may also be called for removed
  // tokens, and its answer for them is ignored.
  template <class Change>
  TD_FN void rewrite(Key from, Change change) {
    outlined(*this, [=](WideRow& row) { row.rewrite_here(from, change); });
  }

  // As rewrite, for every survivor, with the temperature as part of the new logits.
  template <class Change>
  TD_FN void replace(Change change) {
    rewrite(kAnyLive, change);
    temperature_ = {};
  }

  // ---- Results.

  // After a cut that left at most kShortLimit, how many; they are sorted in list(). Else 0.
  TD_FN i32 take_listed() {
    const i32 listed = listed_;
    listed_ = 0;
    return listed;
  }

  TD_FN Key draw(const Noise& noise) {
    return outlined(*this, [=](WideRow& row) {
      Race<Passes> race(row.passes_, noise, row.weigher(), row.floor_);
      while (true) {
        const Token winner = race.run(row.floor_);
        const Key key = make_key(row.passes_.source().logit(winner), winner);
        if (!row.nucleus_.is_waiting() || row.nucleus_.holds(row.passes_, key)) return key;
        row.floor_ = key + 1;
      }
    });
  }

  // Writes the keys of the best, in rank order, as many as fit. Returns how many.
  TD_FN i32 rank_into(Key* ranked, i32 capacity) {
    return outlined(*this, [=](WideRow& row) {
      const bool all_fit = capacity >= row.passes_.source().n_vocab;
      const Key floor = all_fit ? row.settled_floor() : row.key_at(capacity);
      const i32 count = gather(row.passes_, floor, ranked, capacity);
      row.team().sort(ranked, count);
      return count;
    });
  }

  // Writes the survivors' heated logits into a row that is all -inf.
  TD_FN void write_into(float* out) {
    outlined(*this, [=](WideRow& row) {
      const Key floor = row.settled_floor();
      row.passes_.store({row.passes_.source().maxima, floor}, out,
                        [=, scale = static_cast<const Scale&>(row)](Token id, float logit) {
                          const float heated = scale.heated(logit);
                          return admits(floor, logit, id) ? heated : -kInfinity;
                        });
    });
  }

 private:
  TD_FN void edit_in(const Source& source, TokenEdit edit, float raw) {
    const Token id = edit.token;
    const i32 group = group_of(id);
    const float maximum = team().load(&source.maxima[group]);
    if (maximum == -kInfinity || !source.mask_allows(id)) return;
    const u64 bit = u64{1} << member_of(id);
    const float before = (passes_.mark_edited(group, bit) & bit) != 0 ? source.overlay[id] : raw;
    const float after = edit.change.applied_to(before);
    source.overlay[id] = after;
    if (before >= maximum || after > maximum) team().store(&source.maxima[group], kUnknownMaximum);
  }

  // Calls body(id, ordered(logit)) for the tokens that the floor admits.
  template <class Body>
  TD_FN void visit_from(Key floor, Body body) {
    passes_.visit(
        {passes_.source().maxima, floor}, Range{logit_of(floor)},
        [=](Token id, float logit) { return admits(floor, logit, id) ? ordered(logit) : 0; },
        [=](Token id, u32 order) {
          if (order != 0) body(id, order);
          return true;
        });
  }

  // Sorts the best `count` that the floor admits into the list, and returns how many there are.
  TD_FN i32 list_best(Key floor, i32 count) {
    Key* list = passes_.list();
    floor = greater(floor, floor_at(count == 1 ? top_ : passes_.bound_for(count)));
    i32 size = gather(passes_, floor, list, kListCapacity);
    if (size > kListCapacity) {
      size = outlined(*this, [=](WideRow& row) {
        // The list holds some of them, and their best are a better bound.
        row.team().sort(list, kListCapacity);
        const Key bound = list[count - 1];
        const i32 again = gather(row.passes_, bound, list, kListCapacity);
        if (again <= kListCapacity) return again;
        return gather(row.passes_, row.select_rank(bound, count), list, kListCapacity);
      });
    }
    team().sort(list, size);
    return lesser(size, count);
  }

  TD_FN Key select_rank(Key floor, i32 rank) {
    return outlined(*this, [=](WideRow& row) {
      return select(row.passes_, floor, ByRank{}, floor, make_key(row.top_, 0), ByCount{},
                    static_cast<u64>(rank));
    });
  }

  TD_FN Key key_within(Key floor, i32 rank) {
    return outlined(*this, [=](WideRow& row) {
      if (rank > row.passes_.source().n_vocab && rank > kShortLimit) return floor;
      if (rank > kShortLimit) return row.select_rank(floor, rank);
      const Key key = row.passes_.list()[row.list_best(floor, rank) - 1];
      row.team().sync();
      return key;
    });
  }

  // The floor, with a waiting nucleus found and applied.
  TD_FN Key settled_floor() {
    if (nucleus_.is_waiting()) outlined(*this, [](WideRow& row) { row.settle(); });
    return floor_;
  }

  TD_FN void settle() {
    constexpr i32 kLikely = 256;  // on a peaked row the nucleus ends among this many
    const ByMass mass{nucleus_.weigher};
    const Mass target = nucleus_.target(passes_);
    const Key* list = passes_.list();
    const i32 size = list_best(floor_, kLikely);
    const i32 last =
        first_reaching(team(), size, target, [=](i32 i) { return mass(logit_of(list[i])); }).index;
    Key cut = last < size ? list[last] : floor_;
    team().sync();
    if (last == kLikely)
      cut = select(passes_, floor_, ByRank{}, floor_, make_key(top_, 0), mass, target);
    floor_ = greater(floor_, lesser(cut, nucleus_.sure));
    nucleus_ = {};
  }

  template <class Change>
  TD_FN void rewrite_here(Key from, Change change) {
    const Key floor = settled_floor();
    passes_.start_edits();
    const Source& source = passes_.source();
    // Where only the head changes, the floor still serves for the rest.
    const bool whole = from <= floor;
    const Groups groups{source.maxima, greater(from, floor)};
    passes_.store(groups, source.overlay, [=](Token id, float logit) {
      const float changed = change(id, logit);
      return admits(floor, logit, id) ? changed : -kInfinity;
    });
    team().each(source.n_groups(), [&](i32 group) {
      if (groups.opens(group, source.maxima[group])) {
        passes_.mark_edited(group, ~u64{0});
        source.maxima[group] = kUnknownMaximum;
      } else if (whole) {
        source.maxima[group] = -kInfinity;
      }
    });
    if (whole) floor_ = kAnyLive;
    check();
  }

  Passes passes_;
  Key floor_ = kAnyLive;
  Nucleus nucleus_;
  i32 listed_ = 0;
};

}  // namespace tokendraw
