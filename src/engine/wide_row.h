// The primitives that stages are written in, over a row of any size. The survivors are the tokens
// whose key is at least a floor. A top-p cut may also be waiting: see engine/nucleus.h.
#pragma once

#include "engine/edited_row.h"
#include "engine/nearest.h"
#include "engine/nucleus.h"
#include "engine/race.h"
#include "engine/sorted_logits.h"

namespace tokendraw {

// A rewrite's change for the tokens that the floor admits, and -inf for the others.
template <class Change>
struct SurvivorsChange {
  Key floor;
  Change change;

  TD_FN float operator()(Token id, float logit) const {
    const float changed = change(id, logit);
    return admits(floor, logit, id) ? changed : -kInfinity;
  }
};

template <RowPasses Passes>
class WideRow : public EditedRow<Passes> {
  using Base = EditedRow<Passes>;
  using Base::passes_;
  using Base::temperature_;
  using Base::top_;

 public:
  static constexpr bool kIsSorted = false;  // whether best() is free, and can give every survivor
  static constexpr bool kSortsSlowly = !kIsAlone<Passes>;  // a block has only a sorting network
  // Whether a stage should first try rough sums. They cost a block as much as exact ones.
  static constexpr bool kEstimates = kIsAlone<Passes>;

  using Base::Base;
  using Base::check;
  using Base::team;
  using Base::weigher;

  // Comes before a stage's edits. It makes cuts and temperature part of the logits, so that an edit
  // re-ranks only the survivors.
  TD_FN void begin_edits() {
    team().sync();
    if (floor_ != kAnyLive || nucleus_.is_waiting() || temperature_.value() != 1) {
      replace([scale = static_cast<const Scale&>(*this)](Token, float logit) {
        return scale.at_temperature(logit);
      });
    }
    passes_.start_edits();
  }

  // ---- Measures of the survivors.

  // See stages/reductions.h.
  template <class Reduction>
  TD_FN Reduction reduce(Reduction empty) {
    return outlined(*this,
                    [=](WideRow& row) { return row.passes_.sweep(row.settled_floor(), empty); });
  }

  // How many have a key of at least `floor` and pass test(id).
  template <class Test>
  TD_FN i32 count_from(Key floor, Test test) {
    return outlined(*this, [=](WideRow& row) {
      const Key from = greater(floor, row.settled_floor());
      if constexpr (!kIsAlone<Passes> && std::is_same_v<Test, AnyToken>) {
        return static_cast<i32>(row.passes_.sweep(from, CountReduction{}).count);
      } else {
        u64 count = 0;
        visit_from(row.passes_, from, [&](Token id, u32) { count += test(id) ? 1 : 0; });
        return static_cast<i32>(row.team().sum(count));
      }
    });
  }

  // Whether some logit is at least `low` and below `high`.
  TD_FN bool has_between(float low, float high) {
    const Key floor = settled_floor();
    return count_within(passes_, floor, ByRank{}, floor_at(low), floor_at(high) - 1, 0) > 0;
  }

  // The mean of the top, which is finite, and a few other survivors' logits.
  TD_FN float usual_logit() {
    constexpr i32 kSamples = 16;
    const Source& source = passes_.source();
    double sum = top_;
    i32 count = 1;
    for (Token id = source.n_vocab - 1; id >= 0; id -= source.n_vocab / kSamples + 1) {
      const float logit = source.logit(id);
      if (!admits(floor_, logit, id)) continue;
      sum += logit;
      ++count;
    }
    return saturate(sum / count);
  }

  // The best `count`, which is at most kShortLimit. It is valid until the next primitive.
  TD_FN BestTokens best(i32 count) {
    const i32 size = outlined(*this, [=](WideRow& row) {
      return list_best(row.passes_, row.top_, row.settled_floor(), count);
    });
    return {passes_.list(), size};
  }

  // A floor that admits the best `rank`; the key of that token where there are so many.
  TD_FN Key key_at(i32 rank) {
    return outlined(*this, [=](WideRow& row) {
      return key_within(row.passes_, row.top_, row.settled_floor(), rank);
    });
  }

  // Writes sortable(logit) of each from a key up, descending, and returns how many it wrote. With
  // kSortsSlowly it may leave out a logit's third and later copies.
  TD_FN i32 sort_into(u32* sorted, Key from = kAnyLive) {
    return outlined(*this, [=](WideRow& row) {
      const Key floor = greater(from, row.settled_floor());
      if constexpr (kSortsSlowly) {
        return sort_logits_with_few_copies(row.passes_, floor, sorted);
      } else {
        return sort_logits(row.passes_, floor, sorted);
      }
    });
  }

  // ---- Cuts. Each keeps at least one token.

  TD_FN void keep_first(i32 count) {
    if (count == 1) nucleus_ = {};  // it always holds the best
    if (count > kShortLimit) {
      if (count < passes_.source().n_vocab) floor_ = key_at(count);
      return;
    }
    listed_ = list_best(passes_, top_, settled_floor(), count);
    floor_ = passes_.list()[listed_ - 1];
  }

  // Keeps the logits from this one up, and at least min_keep tokens. Like a waiting nucleus it is a
  // prefix, so the two can be applied in either order.
  TD_FN void keep_from(float logit, i32 min_keep) {
    Key cut = floor_at(logit);
    if (min_keep > 1 || !(logit <= top_))
      cut = lesser(cut, key_within(passes_, top_, floor_, greater(min_keep, 1)));
    floor_ = greater(floor_, cut);
    listed_ = kMaybeFew;
  }

  // Keeps the shortest prefix with a share p of the mass, and at least min_keep tokens.
  TD_FN void keep_mass(float p, i32 min_keep) {
    const Key floor = settled_floor();
    nucleus_ = {p, weigher(), floor,
                min_keep > 1 ? key_within(passes_, top_, floor, min_keep) : ~Key{0}};
  }

  // Keeps those nearest the logit top + offset that have a share p of the total mass, and at least
  // min_keep.
  TD_FN void keep_nearest(float offset, float p, Mass total, i32 min_keep) {
    const ByDistance ranking{top_, offset};
    const Key last = outlined(*this, [=](WideRow& row) {
      const Key floor = row.settled_floor();
      const Key cut = nearest_reaching(row.passes_, floor, ranking, ByMass{row.weigher(), total},
                                       mass_to_reach(p, total));
      if (min_keep <= 1) return cut;
      const auto count = static_cast<u64>(min_keep);
      return lesser(cut, nearest_reaching(row.passes_, floor, ranking, ByCount{}, count));
    });
    bool is_interval = false;
    if constexpr (kIsAlone<Passes>) {
      const float value = logit_of(last);
      is_interval = top_ < kInfinity && value > -kLargest &&
                    count_within(passes_, floor_, ranking, floor_at(value), last, 1) == 1;
    }
    keep_as_near_as(ranking, last, is_interval);
  }

  // With kEstimates: the same for a min_keep of 1, where estimates prove the cut. Else it does
  // nothing, and returns false.
  bool keep_nearest_if_proved(const NearestEstimate& estimate, float p) {
    const Key last = nearest_by_estimate(passes_, settled_floor(), weigher(), estimate, p);
    if (last != 0) keep_as_near_as({top_, estimate.offset}, last, true);
    return last != 0;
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

  // After a cut that left few tokens, how many; they are sorted in list(). Else 0.
  TD_FN i32 take_listed() {
    const i32 listed = listed_;
    listed_ = 0;
    if (listed != kMaybeFew) return listed;
    return nucleus_.is_waiting() ? 0 : list_if_few();
  }

  // Finds a top-p cut that is waiting.
  TD_FN void settle() { settled_floor(); }

  TD_FN Key draw(const Noise& noise) {
    return outlined(*this, [=](WideRow& row) {
      Race<Passes> race(row.passes_, noise, row.weigher(), row.floor_);
      const auto winner_from = [&](Key floor) {
        const Token winner = race.run(floor);
        return make_key(row.passes_.source().logit(winner), winner);
      };
      return race_first(row.floor_, winner_from, [&](Key key) {
        const bool survives = !row.nucleus_.is_waiting() || row.nucleus_.holds(row.passes_, key);
        return survives ? Proof::inside : Proof::outside;
      });
    });
  }

  // Writes the keys of the best, in rank ranking, as many as fit. Returns how many.
  TD_FN i32 rank_into(Key* ranked, i32 capacity) {
    return outlined(*this, [=](WideRow& row) {
      const bool all_fit = capacity >= row.passes_.source().n_vocab;
      const Key floor = all_fit ? row.settled_floor() : row.key_at(capacity);
      const i32 count = gather(row.passes_, floor, ranked, capacity);
      row.team().sort(ranked, count);
      return count;
    });
  }

  // Writes the survivors' logits, at the temperature, into a row that is all -inf.
  TD_FN void write_into(float* out) {
    outlined(*this, [=](WideRow& row) {
      const Key floor = row.settled_floor();
      const auto store = [&](auto scaled) {
        row.passes_.store({row.passes_.source().maxima, floor}, out, [=](Token id, float logit) {
          const float value = scaled(logit);
          return admits(floor, logit, id) ? value : -kInfinity;
        });
      };
      // Either way -0 becomes 0, as it does in a short list's keys.
      if (row.temperature_.inverse() == 1) return store([](float logit) { return logit + 0.0F; });
      store([scale = static_cast<const Scale&>(row)](float logit) {
        return scale.at_temperature(logit);
      });
    });
  }

 private:
  // For listed_: a cut has left an unknown number.
  static constexpr i32 kMaybeFew = -1;
  // For a block, a pass costs the same barriers however few groups it opens, so a longer list pays.
  static constexpr i32 kFew = kIsAlone<Passes> ? 256 : kShortLimit;

  // Where no token with a lower key has the last one's distance, ids part no tokens, and the kept
  // logits are an interval. Then only the tokens above it need rewriting, and often there are none.
  TD_FN void keep_as_near_as(ByDistance ranking, Key last, bool is_interval) {
    Key removed_from = kAnyLive;
    float least = ranking.range(last, ByDistance::nearest()).low;
    if (is_interval) {
      least = ranking.least_as_near_as(passes_.source().logit(id_of(last)));
      if (ranking.value(top_) >= logit_of(last)) return keep_from(least, 1);
      removed_from = floor_at(ranking.range(last, last).hole_high);
    }
    floor_ = greater(floor_, floor_at(least));
    rewrite(removed_from, [=](Token id, float logit) {
      return admits(last, ranking.value(logit), id) ? logit : -kInfinity;
    });
    listed_ = kMaybeFew;
  }

  TD_FN i32 list_if_few() {
    return outlined(passes_, [floor = floor_](Passes& passes) {
      // Each open group holds a survivor, so more of them would leave little hope.
      if (passes.count_open(floor) > kFew / 2) return 0;
      const i32 size = gather(passes, floor, passes.list(), kFew);
      if (size > kFew) return 0;
      passes.team().sort(passes.list(), size);
      return size;
    });
  }

  // The floor, with a waiting nucleus found and applied.
  TD_FN Key settled_floor() {
    if (nucleus_.is_waiting()) {
      outlined(*this, [](WideRow& row) {
        row.floor_ = row.nucleus_.cut(row.passes_, row.top_, row.floor_);
        row.nucleus_ = {};
        row.listed_ = kMaybeFew;
      });
    }
    return floor_;
  }

  template <class Change>
  TD_FN void rewrite_here(Key from, Change change) {
    const Key floor = settled_floor();
    passes_.start_edits();
    const Source& source = passes_.source();
    // Where only the best tokens change, the floor still serves for the rest.
    const bool whole = from <= floor;
    const Groups groups{source.maxima, greater(from, floor)};
    const SurvivorsChange<Change> changed{floor, change};
    if constexpr (kIsAlone<Passes>) passes_.store(groups, source.overlay, changed);
    team().sync();
    team().each(source.n_groups(), [&](i32 group) {
      if (!groups.opens(group, source.maxima[group])) {
        if (whole) source.maxima[group] = -kInfinity;
      } else if constexpr (kIsAlone<Passes>) {
        passes_.mark_edited(group, ~u64{0});
        source.maxima[group] = kUnknownMaximum;
      }
    });
    if constexpr (!kIsAlone<Passes>) passes_.rewrite(groups.floor, changed);
    if (whole) floor_ = kAnyLive;
    check();
  }

  Key floor_ = kAnyLive;
  Nucleus nucleus_;
  i32 listed_ = 0;
};

}  // namespace tokendraw
