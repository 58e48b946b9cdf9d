#include "support/row.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace tokendraw::test {
namespace {

// Rounds toward zero, so that a finite value stays finite.
std::uint16_t to_f16(float value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7E00 : 0x7C00);
  const float size = std::min(std::abs(value), 65504.0F);
  const int exponent = size < 0x1p-14F ? -14 : std::ilogb(size);
  return sign | (((exponent + 14) << 10) + static_cast<int>(std::ldexp(size, 10 - exponent)));
}

float from_f16(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  float size = std::ldexp(static_cast<float>(fraction + (exponent > 0 ? 1024 : 0)),
                          std::max(exponent, 1) - 25);
  if (exponent == 31) size = fraction == 0 ? kInf : kNaN;
  return (bits & 0x8000) != 0 ? -size : size;
}

std::uint16_t narrowed(float value, DType type) {
  return type == DType::f16 ? to_f16(value) : std::bit_cast<std::uint32_t>(value) >> 16;
}

float widened(std::uint16_t bits, DType type) {
  return type == DType::f16 ? from_f16(bits) : std::bit_cast<float>(std::uint32_t{bits} << 16);
}

}  // namespace

Row::Row(const std::vector<float>& values, RowLayout layout)
    : layout_(std::move(layout)), values_(values.size(), -kInf) {
  std::vector<Token> all(values.size());
  std::iota(all.begin(), all.end(), 0);
  for (int i = 0; i < layout_.offset; ++i) store(kNaN);
  const std::vector<Token>& ids = layout_.ids ? *layout_.ids : all;
  for (const Token id : ids) store(values[id]);
  for (int i = 0; i < layout_.padding; ++i) store(kNaN);
  wide_.shrink_to_fit();
  narrow_.shrink_to_fit();

  std::size_t cell = layout_.offset;
  for (const Token id : ids) {
    values_[id] = layout_.type == DType::f32 ? wide_[cell] : widened(narrow_[cell], layout_.type);
    ++cell;
  }
}

void Row::store(float value) {
  if (layout_.type == DType::f32) {
    wide_.push_back(value);
  } else {
    narrow_.push_back(narrowed(value, layout_.type));
  }
}

Logits Row::logits() const {
  Logits logits(nullptr, values_.size() + layout_.padding, layout_.type);
  if (layout_.type == DType::f32) {
    logits.data = wide_.data() + layout_.offset;
  } else {
    logits.data = narrow_.data() + layout_.offset;
  }
  if (layout_.ids) {
    logits.size = layout_.ids->size();
    logits.ids = layout_.ids->data();
  }
  return logits;
}

}  // namespace tokendraw::test
