// The logits of one row as the stages have left them, and the memory that a step works in.
#pragma once

#include "numeric/key.h"
#include "numeric/widen.h"
#include "stages/stage.h"

namespace tokendraw {

inline constexpr i32 kListCapacity = 4096;
// At most this many survivors move to a ShortList.
inline constexpr i32 kShortLimit = 1024;

// A group's maximum while it is not known, or where the group holds a live NaN.
inline constexpr float kUnknownMaximum = std::numeric_limits<float>::quiet_NaN();

// A floor that opens only the groups whose maximum is unknown. It is the key of token 0 at +inf, so
// it may also open the first group, which does no harm.
inline constexpr Key kOnlyUnknown = 0xFF800000FFFFFFFF;

// A token's logit is -inf where the mask bans it or its group's maximum is -inf; otherwise it is
// the overlay's where its `edited` bit is set, and else the caller's.
struct Source {
  const void* data = nullptr;  // null for a sparse row, which lives in the overlay
  const u32* mask = nullptr;
  i32 n_vocab = 0;
  DType type = DType::f32;
  u16 stride = 1;          // in elements. Only the CPU has rows with another
  bool has_edits = false;  // until then, `edited` may hold anything

  float* maxima = nullptr;         // a group each
  float* gumbel_bounds = nullptr;  // a group each: see engine/race.h
  u64* edited = nullptr;           // a group each
  float* overlay = nullptr;        // a token each, up to a whole group

  [[nodiscard]] TD_FN i32 n_groups() const { return group_of(n_vocab + kGroupSize - 1); }
  [[nodiscard]] TD_FN float upper_bound(i32 group) const { return maxima[group]; }
  [[nodiscard]] TD_FN float lower_bound(i32 group) const { return maxima[group]; }
  [[nodiscard]] TD_FN u64 edited_in(i32 group) const { return has_edits ? edited[group] : 0; }

  [[nodiscard]] TD_FN bool mask_allows(Token id) const {
    return mask == nullptr || ((mask[id >> 5] >> (id & 31)) & 1) != 0;
  }

  [[nodiscard]] TD_FN float raw(Token id) const {
#ifndef __CUDA_ARCH__
    return data != nullptr ? element(data, type, i64{id} * stride) : -kInfinity;
#else
    return element(data, type, id);
#endif
  }

  [[nodiscard]] TD_FN float logit(Token id) const {
    const i32 group = group_of(id);
    if (maxima[group] == -kInfinity || !mask_allows(id)) return -kInfinity;
    return ((edited_in(group) >> index_in_group(id)) & 1) != 0 ? overlay[id] : raw(id);
  }
};

// The groups that a pass opens: those where make_key(values[group], its first id) >= floor, and
// those whose value is NaN.
struct Groups {
  const float* values;
  Key floor;

  [[nodiscard]] TD_FN bool opens(i32 group, float value) const {
    const float edge = logit_of(floor);
    const bool below = value < edge;
    const bool after = (value == edge) & (group > static_cast<i32>(last_id(floor) / kGroupSize));
    return !(below | after);
  }
};

// The logits that a visit reports: those in [low, high], but for the hole between them.
struct LogitRange {
  float low = -kLargest;
  float high = kInfinity;
  float hole_low = 0;  // both ends lie outside the hole
  float hole_high = 0;

  // A visit asks for each group's range, and this one is the same in all.
  [[nodiscard]] TD_FN LogitRange in(i32 /*group*/) const { return *this; }

  [[nodiscard]] TD_FN bool holds(float logit) const {
    return logit >= low && !(logit > high) && !(logit > hole_low && logit < hole_high);
  }
};

}  // namespace tokendraw
