// One hidden state in the form that a pass over the screen takes, and the bound that results.
#pragma once

#include "head/screen.h"
#include "numeric/team.h"

namespace tokendraw {

// The coded coordinates are rounded to whole numbers of a unit. A table then gives the sum of any
// subset of four of them in one byte, so a token's product with them is a sum of table entries.
inline constexpr i32 kTableSize = 16;

TD_FN i32 table_bytes(const ScreenShape& shape) { return shape.n_columns() * 2 * kTableSize; }

struct Query {
  // It covers the rounding of the few dozen f32 operations in `bound` and in `make_query`.
  static constexpr float kMargin = 0x1p-17F;

  bool is_usable = false;  // false where the numbers could overflow
  float leading[kLeading] = {};
  float shift = 0;  // what every token gets
  float unit = 0;
  float per_step = 0;  // what a token gets for its step, beside its codes
  float norm = 0;      // of the coded coordinates

  // The token's product with the leading coordinates.
  [[nodiscard]] TD_FN float leading_sum(const ScreenGroup& group, i32 index) const {
    float sum = 0;
    TD_UNROLL
    for (i32 j = 0; j < kLeading; ++j) sum += leading[j] * group.leading[j][index];
    return sum;
  }

  // An upper bound on the token's product with its bias. `entries` is the sum of its table
  // entries, in which each plane counts twice as much as the next.
  [[nodiscard]] TD_FN float bound(const ScreenGroup& group, i32 index, i32 entries) const {
    const float coded = widen_bf16(group.steps[index]) * (unit * entries + per_step);
    const float error = widen_bf16(group.radii[index]) * norm;
    return group.offsets[index] + (shift + leading_sum(group, index) + coded + error);
  }
};

// The sum of the table entries for one byte of codes.
TD_FN u32 entries_of(const std::uint8_t* tables, i32 column, u32 byte) {
  const std::uint8_t* pair = tables + column * 2 * kTableSize;
  return pair[byte & 15] + pair[kTableSize + (byte >> 4)];
}

// A little more than the sum of terms that are not negative. It is not finite if a term is not.
template <class Team, class Term>
TD_FN float sum_rounded_up(Team& team, i32 n, Term term) {
  const auto largest =
      bits_as<float>(max_over(team, n, [=](i32 i) { return bits_as<u32>(term(i)) & 0x7FFFFFFF; }));
  if (!(largest < kInfinity)) return kInfinity;
  const float unit = greater(largest * 0x1p-30F, 0x1p-120F);
  const u64 sum = sum_over(team, n, [=](i32 i) { return static_cast<i32>(term(i) / unit) + 1; });
  return static_cast<float>(sum) * unit * (1 + Query::kMargin);
}

// `centred` is the hidden state less the screen's centre, and `z` is its transform. A drafter's
// screen has no errors, and gets estimates in place of bounds. Fills table_bytes of `tables`.
template <class Team>
TD_FN Query make_query(Team& team, const Screen& screen, bool is_draft, const float* centred,
                       const float* z, std::uint8_t* tables) {
  const ScreenConstants& constants = *screen.constants;
  const auto coded = [z, n = screen.n_coded](i32 i) { return i < n ? z[kLeading + i] : 0; };
  const auto norm_of = [&team, n = screen.n_coded](auto value) {
    // The last term covers squares that underflow.
    return sqrtf(sum_rounded_up(team, n, [=](i32 i) { return value(i) * value(i); })) + 0x1p-60F;
  };
  const float size = sum_rounded_up(team, screen.width, [=](i32 i) { return fabsf(centred[i]); });
  const float z_size =
      sum_rounded_up(team, screen.n_coordinates(), [=](i32 i) { return fabsf(z[i]); });
  // With the limits that a screen puts on its rows and its transform, nothing can then overflow.
  if (!(size < 0x1p50F && z_size < 0x1p50F)) return {};

  const i32 n_tables = 2 * screen.n_columns();
  const auto widest = bits_as<float>(max_over(team, n_tables, [=](i32 t) {
    return bits_as<u32>((fabsf(coded(4 * t)) + fabsf(coded(4 * t + 1))) +
                        (fabsf(coded(4 * t + 2)) + fabsf(coded(4 * t + 3))));
  }));
  // Rounding four coordinates adds at most 2 to the sum of their sizes, which has to fit a byte.
  const float unit = greater(widest / 253, 0x1p-60F);
  const auto whole = [=](i32 i) { return static_cast<i32>(rintf(coded(i) / unit)); };
  const u64 whole_size = team.sum(team.fold(n_tables, u64{0}, [=](u64& sum, i32 t) {
    i32 entries[kTableSize] = {};
    TD_UNROLL
    for (i32 bit = 0; bit < 4; ++bit) {
      const i32 value = whole(4 * t + bit);
      sum += greater(value, -value);
      TD_UNROLL
      for (i32 i = 0; i < kTableSize; ++i)
        entries[i] += greater((i >> bit & 1) != 0 ? value : -value, 0);
    }
    TD_UNROLL
    for (i32 i = 0; i < kTableSize; ++i)
      tables[t * kTableSize + i] = static_cast<std::uint8_t>(entries[i]);
  }));

  Query query{.is_usable = true, .shift = z[screen.n_coordinates() - 1], .unit = unit};
  for (i32 j = 0; j < kLeading; ++j) query.leading[j] = z[j] * constants.leading_steps[j];
  // An entry is half the coordinates' sizes above their product with bits that count as -1/2, 1/2.
  const float excess = unit * static_cast<float>(whole_size) * screen.middle_code();
  query.per_step = -excess;
  if (is_draft) return query;
  query.norm = norm_of(coded);
  query.per_step += excess * 4 * Query::kMargin + constants.code_norm * norm_of([=](i32 i) {
                                                    return coded(i) - unit * whole(i);
                                                  });
  const float* inputs = screen.input_errors;
  const float* outputs = screen.coordinate_errors;
  query.shift +=
      constants.fixed_error +
      sum_rounded_up(team, screen.width, [=](i32 i) { return inputs[i] * fabsf(centred[i]); }) +
      sum_rounded_up(team, screen.n_coordinates(), [=](i32 i) { return outputs[i] * fabsf(z[i]); });
  query.is_usable = query.shift < 0x1p100F;
  return query;
}

}  // namespace tokendraw
