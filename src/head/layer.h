// The dense logits of an output layer, in the one order of arithmetic that every back end keeps.
#pragma once

#include "numeric/elementary.h"
#include "numeric/widen.h"
#include "tokendraw/head.h"

namespace tokendraw {

// A product has this many partial sums. Sum j takes the terms j, j + 16, ... in turn, with nothing
// fused. Then the upper half of the sums is added to the lower half, until one is left.
inline constexpr i32 kPartialSums = 16;

TD_FN i32 padded_width(i32 width) { return ceil_div(width, i32{kPartialSums}) * kPartialSums; }

// A product differs from the true one by at most this share of the sum of its terms' sizes. There
// is room for two more roundings of each term.
inline double product_error(i32 width) {
  const i32 n_roundings = padded_width(width) / kPartialSums + 8;
  return n_roundings * 0x1p-24;
}

// Rows of weights. Its `row_bytes` is not 0.
struct Matrix {
  const std::byte* data = nullptr;
  i64 row_bytes = 0;
  i32 n_rows = 0;
  i32 width = 0;
  DType type = DType::f32;
  OutputLayer::Decode decode = nullptr;

  [[nodiscard]] TD_FN const void* row(i32 index) const { return data + index * row_bytes; }
  // The bytes that hold a row's weights, without any gap before the next row.
  [[nodiscard]] i64 row_size() const {
    return decode != nullptr ? row_bytes : width * static_cast<i64>(size_of(type));
  }

  void read(i32 index, float* out) const {
    if (decode != nullptr) return decode(row(index), out, width);
    for (i32 i = 0; i < width; ++i) out[i] = element(row(index), type, i);
  }
};

// Rows that lie side by side, in f32, or in bf16 for u16.
template <class Element>
TD_FN Matrix matrix_of(const Element* data, i32 n_rows, i32 width) {
  return {reinterpret_cast<const std::byte*>(data), width * i64{sizeof(Element)}, n_rows, width,
          sizeof(Element) == sizeof(float) ? DType::f32 : DType::bf16};
}

// What turns a product into a logit.
struct Finish {
  const float* bias = nullptr;
  float scale = 1;
  float soft_cap = 0;

  [[nodiscard]] TD_FN float logit(float product, Token id) const {
    const float scaled = (bias != nullptr ? product + bias[id] : product) * scale;
    return soft_cap > 0 ? capped(scaled) : scaled;
  }

  // Given an upper bound on the product with its bias. Our tanh may fall by a rounding error where
  // the true one rises. Infinity stays, since it also stands for a logit that may be NaN.
  [[nodiscard]] TD_FN float upper_bound(float biased) const {
    const float scaled = biased * scale;
    return soft_cap > 0 && scaled < kInfinity ? capped(scaled) + soft_cap * 0x1p-19F : scaled;
  }

 private:
  [[nodiscard]] TD_FN float capped(float x) const {
    const float e = exp2_f32(fabsf(x) / soft_cap * static_cast<float>(-2 * kLog2E));
    return is_nan(x) ? x : copysignf(soft_cap * ((1 - e) / (1 + e)), x);
  }
};

}  // namespace tokendraw
