// A row of logits laid out as callers lay them out, with traps around it.
#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "tokendraw/sampler.h"

namespace tokendraw::test {

inline constexpr float kInf = std::numeric_limits<float>::infinity();
inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

struct RowLayout {
  DType type = DType::f32;
  int offset = 0;   // NaN cells before the row, which also misalign it
  int padding = 0;  // NaN cells after it; with none, a sanitizer guards its end
  std::optional<std::vector<Token>> ids;  // makes the row sparse
};

class Row {
 public:
  // Cuts the values down to the layout's type.
  explicit Row(const std::vector<float>& values, RowLayout layout = {});

  [[nodiscard]] Logits logits() const;
  // What the row means: every token's logit as f32, with -inf where a sparse row has none.
  [[nodiscard]] const std::vector<float>& values() const { return values_; }

  std::vector<std::uint32_t> mask;

 private:
  void store(float value);

  RowLayout layout_;
  std::vector<float> values_;
  std::vector<float> wide_;
  std::vector<std::uint16_t> narrow_;
};

}  // namespace tokendraw::test
