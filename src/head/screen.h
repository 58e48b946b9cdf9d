// The screen: a small copy of an output layer, which gives every token an upper bound on its logit.
//
// A transform turns a centred hidden state into coordinates z, and each centred row of weights has
// coordinates x with the same product. The first kLeading are kept in 8 bits each. The others are
// coded in a few bits, with a step and an error radius for each token. docs/head.md derives the
// bound.
#pragma once

#include "head/layer.h"
#include "numeric/noise.h"
#include "sequence/arena.h"

namespace tokendraw {

inline constexpr i32 kLeading = 16;
inline constexpr i32 kMostBits = 6;
// A byte holds one bit of this many neighbouring coordinates.
inline constexpr i32 kColumn = 8;

// What a screen holds for one group of tokens. Its codes follow it.
struct ScreenGroup {
  // The product with the mean hidden state, and the bias. It is +inf for a token that the screen
  // cannot bound.
  float offsets[kGroupSize];
  u16 steps[kGroupSize];  // bf16: a coordinate is about step * (code - the middle code)
  u16 radii[kGroupSize];  // bf16: the error is at most radius * |z|
  std::int8_t leading[kLeading][kGroupSize];

  // The codes are bit planes, the highest first. A plane is a series of columns, which have a byte
  // for each token. Byte k of word w is that of token 16 k + w, so that sums of a vector's bytes
  // come apart in the tokens' order.
  [[nodiscard]] TD_FN const std::uint8_t* codes() const {
    return reinterpret_cast<const std::uint8_t*>(this + 1);
  }
  TD_FN static i32 byte_of(i32 index) { return index % 16 * 4 + index / 16; }
};

struct ScreenShape {
  i32 n_vocab = 0;
  i32 width = 0;
  i32 n_coded = 0;  // width - kLeading, or fewer for a drafter
  i32 bits = 0;     // 0: there is no screen

  [[nodiscard]] TD_FN i32 n_groups() const { return ceil_div(n_vocab, i32{kGroupSize}); }
  [[nodiscard]] TD_FN i32 n_columns() const { return ceil_div(n_coded, i32{kColumn}); }
  [[nodiscard]] TD_FN float middle_code() const { return static_cast<float>((1 << bits) - 1) / 2; }
  // The last coordinate is the product with the mean row, which every token has in full.
  [[nodiscard]] TD_FN i32 n_coordinates() const { return kLeading + n_coded + 1; }
  [[nodiscard]] TD_FN i64 group_bytes() const {
    return sizeof(ScreenGroup) + i64{bits} * n_columns() * kGroupSize;
  }
};

struct ScreenConstants {
  float leading_steps[kLeading];
  float fixed_error;
  float code_norm;    // the largest length of a token's codes, counted from the middle code
  float mean_radius;  // over the tokens
  float expected_share;
};

// A view of a screen's memory, on the host or a device.
struct Screen : ScreenShape {
  ScreenConstants* constants = nullptr;
  float* centre = nullptr;
  // The error that each unit of size brings, in an element of the centred hidden state and in a
  // coordinate.
  float* input_errors = nullptr;
  float* coordinate_errors = nullptr;
  u16* transform = nullptr;  // bf16, a row for each coordinate
  std::byte* groups = nullptr;

  // Calls visit(name, array, its number of elements).
  template <class Visit>
  void each_array(Visit visit) {
    visit("constants", constants, 1);
    visit("centre", centre, width);
    visit("input_errors", input_errors, width);
    visit("coordinate_errors", coordinate_errors, n_coordinates());
    visit("transform", transform, i64{n_coordinates()} * width);
    visit("groups", groups, n_groups() * group_bytes());
  }

  void place(Arena& arena) {
    each_array([&]<class T>(const char*, T*& array, i64 count) { array = arena.take<T>(count); });
  }

  [[nodiscard]] TD_FN ScreenGroup& group(i32 index) const {
    return *reinterpret_cast<ScreenGroup*>(groups + index * group_bytes());
  }

  [[nodiscard]] TD_FN Matrix transform_matrix() const {
    return matrix_of(transform, n_coordinates(), width);
  }
};

}  // namespace tokendraw
