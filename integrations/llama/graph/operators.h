// A few steps made of ggml's operators, with one meaning on every device.
//
// Devices disagree on step(0), on argmax of a banned row and on the order of ties, so nothing here
// depends on those. Tensors are vectors of f32 unless named as indices, which are i32.
#pragma once

#include <ggml.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>

namespace tokendraw::llama {

using Tensor = ggml_tensor*;

class Operators {
 public:
  static constexpr std::int64_t kGroup = 64;
  static constexpr double kShrink = 0x1p64;

  explicit Operators(ggml_context* context) : context_(context) {}

  // Lets it stand for the context in ggml's own calls.
  operator ggml_context*() const { return context_; }

  static std::int64_t size(Tensor x) { return ggml_nelements(x); }

  [[nodiscard]] Tensor flat(Tensor x) const { return ggml_reshape_1d(context_, x, size(x)); }

  [[nodiscard]] Tensor rows(Tensor x, std::int64_t width) const {
    return ggml_reshape_2d(context_, x, width, size(x) / width);
  }

  [[nodiscard]] Tensor first(Tensor x, std::int64_t count) const {
    return count == size(x) ? x : ggml_view_1d(context_, x, count, 0);
  }

  [[nodiscard]] Tensor counting(std::int64_t from, std::int64_t count) const {
    return ggml_arange(context_, static_cast<float>(from), static_cast<float>(from + count), 1);
  }

  [[nodiscard]] Tensor indices(Tensor x) const { return ggml_cast(context_, x, GGML_TYPE_I32); }

  [[nodiscard]] Tensor gather(Tensor x, Tensor indices) const {
    return flat(ggml_get_rows(context_, rows(x, 1), indices));
  }

  // A copy of x with `count` banned tokens after it.
  [[nodiscard]] Tensor append_banned(Tensor x, std::int64_t count) const {
    return ggml_concat(context_, x, ggml_fill(context_, counting(0, count), -INFINITY), 0);
  }

  // Some builds clamp in place, so x must have no other reader.
  [[nodiscard]] Tensor clamp(Tensor x, double low, double high) const {
    return ggml_clamp(context_, x, static_cast<float>(low), static_cast<float>(high));
  }

  [[nodiscard]] Tensor affine(Tensor x, double factor, double offset) const {
    return ggml_scale_bias(context_, x, static_cast<float>(factor), static_cast<float>(offset));
  }

  // A copy, because some devices' operators take no view at an odd offset.
  [[nodiscard]] Tensor element(Tensor x, std::int64_t index) const {
    return ggml_cont(context_, ggml_view_1d(context_, x, 1, index * sizeof(float)));
  }

  // Moderate values in the order of the logits: each over kShrink, +-kShrink for the infinities and
  // 0 for NaN. Vulkan's top_k overlooks NaN and values from 2^65 on, then writes out of bounds.
  [[nodiscard]] Tensor shrink(Tensor x) const {
    Tensor above = ggml_relu(context_, affine(x, 1 / kShrink, 0));
    Tensor below = ggml_relu(context_, affine(x, -1 / kShrink, 0));
    return clamp(ggml_sub(context_, above, below), -kShrink, kShrink);
  }

  [[nodiscard]] Tensor count_positive(Tensor x) const {
    return ggml_sum(context_, ggml_relu(context_, ggml_sgn(context_, x)));
  }

  [[nodiscard]] Tensor rising(Tensor x) const {
    return gather(x, ggml_argsort(context_, x, GGML_SORT_ORDER_ASC));
  }

  // Indices of the `count` largest moderate values, in no order and with any of the ties.
  [[nodiscard]] Tensor largest(Tensor x, std::int64_t count) const {
    if (count < kFewestSelected || count > kMostSelected) return largest_first(x, count);
    return ggml_top_k(context_, x, static_cast<int>(count));
  }

  // The same, falling.
  [[nodiscard]] Tensor largest_first(Tensor x, std::int64_t count) const {
    const std::int64_t selected = std::max(count, kFewestSelected);
    if (selected > kMostSelected || selected >= size(x)) {
      return first(ggml_argsort(context_, x, GGML_SORT_ORDER_DESC), count);
    }
    Tensor chosen = ggml_top_k(context_, x, static_cast<int>(selected));
    Tensor order = ggml_argsort(context_, gather(x, chosen), GGML_SORT_ORDER_DESC);
    return gather(chosen, first(order, count));
  }

  // Distinct keys that put first what is above the threshold, then what equals it by rising
  // id, then the rest. They are whole numbers below 2^24, so they are exact.
  [[nodiscard]] Tensor tie_keys(Tensor x, Tensor ids, Tensor threshold) const {
    Tensor side = ggml_sgn(context_, ggml_sub(context_, x, threshold));
    return ggml_sub(context_, ggml_scale(context_, side, 1 << 23), ids);
  }

  // Running sums, added as a tree of groups so that the error does not grow with the length.
  [[nodiscard]] Tensor running_sum(Tensor x) const {
    if (size(x) <= kGroup) return ggml_cumsum(context_, x);
    const auto missing = static_cast<int>((kGroup - size(x) % kGroup) % kGroup);
    Tensor groups = rows(missing == 0 ? x : ggml_pad(context_, x, missing, 0, 0, 0), kGroup);
    Tensor totals = flat(ggml_sum_rows(context_, groups));
    Tensor before = ggml_sub(context_, running_sum(totals), totals);
    return first(flat(ggml_add(context_, ggml_cumsum(context_, groups), rows(before, 1))), size(x));
  }

 private:
  // Vulkan's top_k misorders negative values when k is 1, and fits its result in one work group.
  static constexpr std::int64_t kFewestSelected = 2;
  static constexpr std::int64_t kMostSelected = 256;

  ggml_context* context_;
};

}  // namespace tokendraw::llama
