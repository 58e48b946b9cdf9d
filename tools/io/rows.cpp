#include "io/rows.h"

#include <ggml.h>

#include <algorithm>

namespace tokendraw::tools {

Rows Rows::to_f32() const {
  Rows wide(count_, width_);
  const auto size = static_cast<std::int64_t>(count_ * width_);
  if (type_ == DType::f32) std::copy_n(data<float>(), size, wide.data<float>());
  if (type_ == DType::f16) ggml_fp16_to_fp32_row(data<ggml_fp16_t>(), wide.data<float>(), size);
  if (type_ == DType::bf16) ggml_bf16_to_fp32_row(data<ggml_bf16_t>(), wide.data<float>(), size);
  return wide;
}

Rows Rows::narrowed(DType type) const {
  Rows narrow(count_, width_, type);
  const auto size = static_cast<std::int64_t>(count_ * width_);
  if (type == DType::f16) ggml_fp32_to_fp16_row(data<float>(), narrow.data<ggml_fp16_t>(), size);
  if (type == DType::bf16)
    ggml_fp32_to_bf16_row_ref(data<float>(), narrow.data<ggml_bf16_t>(), size);
  return narrow;
}

}  // namespace tokendraw::tools
