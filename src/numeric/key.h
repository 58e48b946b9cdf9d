// The ranking: by logit, then by lower id. A larger key ranks first.
#pragma once

#include "numeric/portable.h"
#include "tokendraw/types.h"

namespace tokendraw {

using Key = u64;

// An integer that orders as the float does, with -0 equal to +0. Not for NaN.
TD_FN u32 sortable(float value) {
  const auto bits = bits_as<i32>(value + 0.0F);
  return static_cast<u32>(bits) ^ (static_cast<u32>(bits >> 31) | 0x80000000U);
}

TD_FN float from_sortable(u32 bits) {
  return bits_as<float>(bits ^ (static_cast<u32>(~static_cast<i32>(bits) >> 31) | 0x80000000U));
}

// sortable() of the least float in [low, high] that passes a test. The floats from that one up to
// `high` all do.
template <class Test>
TD_FN u32 least_where(float low, float high, Test test) {
  u32 least = sortable(low);
  for (u32 passing = sortable(high); least < passing;) {
    const u32 middle = least + (passing - least) / 2;
    if (test(from_sortable(middle))) {
      passing = middle;
    } else {
      least = middle + 1;
    }
  }
  return least;
}

TD_FN Key make_key(float logit, Token id) {
  return (u64{sortable(logit)} << 32) | ~static_cast<u32>(id);
}

TD_FN float logit_of(Key key) { return from_sortable(static_cast<u32>(key >> 32)); }

// The id in a key. It is unsigned because a floor may lie past every real id.
TD_FN u32 last_id(Key key) { return ~static_cast<u32>(key); }

TD_FN Token id_of(Key key) { return static_cast<Token>(last_id(key)); }

// The floor that admits every token with at least this logit.
TD_FN Key floor_at(float logit) { return u64{sortable(logit)} << 32; }

// floor_at(-kLargest): the floor that admits every live token.
inline constexpr Key kAnyLive = u64{0x00800000} << 32;

// Whether make_key(logit, id) >= floor, in 32-bit steps that vectorise. False for NaN.
TD_FN bool admits(Key floor, float logit, Token id) {
  const float edge = logit_of(floor);
  return (logit > edge) | ((logit == edge) & (static_cast<u32>(id) <= last_id(floor)));
}

}  // namespace tokendraw
