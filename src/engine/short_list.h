// A few survivors, sorted. It has WideRow's primitives (see there), but for edits.
#pragma once

#include "engine/rankings.h"
#include "numeric/scale.h"
#include "stages/reductions.h"

namespace tokendraw {

template <class Team>
class ShortList : public Scale {
 public:
  static constexpr bool kIsSorted = true;
  static constexpr bool kSortsSlowly = false;
  static constexpr bool kEstimates = false;

  // keys has room for twice kShortLimit.
  TD_FN ShortList(const Team& team, const Scale& scale, Key* keys, i32 size)
      : Scale(scale), team_(team), keys_(keys), size_(size) {}

  [[nodiscard]] TD_FN Team& team() { return team_; }

  template <class Reduction>
  TD_FN Reduction reduce(Reduction empty) {
    Reduction sums = team_.fold(
        size_, empty, [keys = keys_](Reduction& own, i32 i) { own.add(logit_of(keys[i])); });
    sums.join(team_);
    return sums;
  }

  template <class Test>
  TD_FN i32 count_from(Key floor, Test test) {
    return static_cast<i32>(sum_over(team_, size_, [=, keys = keys_](i32 i) -> u64 {
      return keys[i] >= floor && test(id_of(keys[i])) ? 1 : 0;
    }));
  }

  [[nodiscard]] TD_FN BestTokens best(i32 count) const { return {keys_, lesser(count, size_)}; }
  [[nodiscard]] TD_FN Key key_at(i32 rank) const { return keys_[lesser(rank, size_) - 1]; }

  TD_FN i32 sort_into(u32* sorted) {
    team_.each(size_, [=, keys = keys_](i32 i) { sorted[i] = static_cast<u32>(keys[i] >> 32); });
    team_.sync();
    return size_;
  }

  TD_FN void keep_first(i32 count) { size_ = lesser(count, size_); }

  TD_FN void keep_from(float logit, i32 min_keep) {
    const i32 passing = count_from(floor_at(logit), AnyToken());
    keep_first(greater(passing, greater(min_keep, 1)));
  }

  TD_FN void keep_mass(float p, i32 min_keep) {
    const auto mass = [keys = keys_, weights = weigher()](i32 i) {
      return weights.mass(logit_of(keys[i]));
    };
    const Mass target = mass_to_reach(p, sum_over(team_, size_, mass));
    keep_first(greater(first_reaching(team_, size_, target, mass).index + 1, min_keep));
  }

  TD_FN void keep_nearest(float offset, float p, Mass total, i32 min_keep) {
    const Mass target = mass_to_reach(p, total);
    const ByDistance ranking{top_, offset};
    const Key* keys = keys_;
    Key* nearest = keys_ + size_;
    team_.each(size_, [=](i32 i) { nearest[i] = ranking.key(logit_of(keys[i]), id_of(keys[i])); });
    team_.sort(nearest, size_);
    // Bisects for the shortest prefix, since sorting parted the distances from their weights.
    i32 enough = size_;
    for (i32 least = clamped(min_keep, 1, size_); least < enough;) {
      const i32 middle = (least + enough) / 2;
      const Mass mass =
          sum_over(team_, size_, [=, last = nearest[middle - 1], weights = weigher()](i32 i) {
            const float logit = logit_of(keys[i]);
            return weights.mass(ranking.key(logit, id_of(keys[i])) >= last ? logit : -kInfinity);
          });
      if (mass >= target) {
        enough = middle;
      } else {
        least = middle + 1;
      }
    }
    rewrite(kAnyLive, [=, last = nearest[enough - 1]](Token id, float logit) {
      return ranking.key(logit, id) >= last ? logit : -kInfinity;
    });
  }

  template <class Change>
  TD_FN void rewrite(Key /*from*/, Change change) {
    team_.sync();
    team_.each(size_, [=, keys = keys_](i32 i) {
      const Token id = id_of(keys[i]);
      keys[i] = make_key(change(id, logit_of(keys[i])), id);
    });
    team_.sort(keys_, size_);
    size_ = count_from(kAnyLive, AnyToken());
    top_ = logit_of(keys_[0]);
  }

  template <class Change>
  TD_FN void replace(Change change) {
    rewrite(kAnyLive, change);
    temperature_ = {};
  }

  TD_FN Key draw(const Noise& noise) {
    if (size_ == 1) return keys_[0];
    const Key* keys = keys_;
    i32 n_scored = size_;
    if constexpr (Team::size() == 1) {
      // A whole vector of noise costs about as much as two tokens' alone, so the best runs again.
      for (; n_scored % Team::kLanes != 0; ++n_scored) keys_[n_scored] = keys[0];
      n_scored &= -Team::kLanes;  // tells the compiler that it needs no code for a remainder
    }
    const Token winner = token_of(max_over(team_, n_scored, [=, weights = weigher()](i32 i) {
      const Token id = id_of(keys[i]);
      return score_key(noise.token(id), weights.weight(logit_of(keys[i])), id);
    }));
    return max_over(team_, size_, [=](i32 i) { return id_of(keys[i]) == winner ? keys[i] : 0; });
  }

  // `row` is all -inf.
  TD_FN void write_into(float* row) {
    team_.each(size_, [&](i32 i) { row[id_of(keys_[i])] = at_temperature(logit_of(keys_[i])); });
  }

 private:
  Team team_;
  Key* keys_;
  i32 size_;
};

}  // namespace tokendraw
