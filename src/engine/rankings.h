// The two rankings by which cuts take tokens. Each gives:
//   value(logit)      what it sorts by, largest first;
//   key(logit, id)    that value and the id as one integer;
//   range(low, high)  logits among which lies every token with a key in [low, high].
#pragma once

#include "engine/source.h"

namespace tokendraw {

struct ByRank {
  [[nodiscard]] TD_FN static float value(float logit) { return logit; }
  [[nodiscard]] TD_FN static Key key(float logit, Token id) { return make_key(logit, id); }

  [[nodiscard]] TD_FN static LogitRange range(Key low, Key high) {
    return {logit_of(greater(low, kAnyLive)), logit_of(lesser(high, floor_at(kInfinity)))};
  }
};

// Nearest first to the logit top + offset, and then by lower id.
struct ByDistance {
  float top;
  float offset;

  // No token's key is larger.
  TD_FN static Key nearest() { return make_key(0, 0); }

  [[nodiscard]] TD_FN float value(float logit) const {
    const float gap = logit == top ? 0 : logit - top;
    return -lesser(fabsf(gap - offset), kLargest);
  }

  [[nodiscard]] TD_FN Key key(float logit, Token id) const { return make_key(value(logit), id); }

  // The least logit that is no further away than this one. The distance rounds, so this bisects.
  [[nodiscard]] TD_FN float least_as_near_as(float logit) const {
    return from_sortable(
        least_where(-kLargest, logit, [&](float other) { return value(other) >= value(logit); }));
  }

  [[nodiscard]] TD_FN LogitRange range(Key low, Key high) const {
    const double far = -logit_of(greater(low, kAnyLive));
    const double near = -logit_of(high);
    if (top == kInfinity || far == kLargest) return {};
    const double centre = double{top} + offset;
    const double rounding = 0x1p-20 * (far + fabsf(top) + fabsf(offset)) + 0x1p-120;
    return {saturate(centre - far - rounding), saturate(centre + far + rounding),
            saturate(centre - near + rounding), saturate(centre + near - rounding)};
  }
};

// The survivors whose key in a ranking lies in [low, high]. `floor` is the survivors' own.
template <class Ranking>
struct KeyRange {
  Key floor;
  Ranking ranking;
  Key low;
  Key high;

  [[nodiscard]] TD_FN LogitRange logits() const {
    LogitRange range = ranking.range(low, high);
    range.low = greater(range.low, logit_of(floor));
    return range;
  }

  // What opens every group that holds one of them.
  [[nodiscard]] TD_FN Key group_floor() const { return greater(floor, floor_at(logits().low)); }
};

// What a cut adds up. `total` is that of the survivors, or 0 where it is not known.
struct ByCount {
  u64 total = 0;
  TD_FN u64 operator()(float /*logit*/) const { return 1; }
};

struct ByMass {
  Weigher weigher;
  Mass total;
  TD_FN u64 operator()(float logit) const { return weigher.mass(logit); }
};

}  // namespace tokendraw
