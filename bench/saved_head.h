// The real output layers that `make bench` saves, and ggml's dense product with them.
#pragma once

#include <ggml-cpp.h>

#include "inputs.h"
#include "tokendraw/head.h"

namespace tokendraw::bench {

class SavedHead {
 public:
  // The type is F16 or Q8_0.
  SavedHead(const std::string& model, ggml_type type);

  [[nodiscard]] Head head(HeadOptions options, bool has_screen = true) const;
  [[nodiscard]] const OutputLayer& layer() const { return layer_; }
  // Of text that the calibration has not seen.
  [[nodiscard]] const Rows& states() const { return states_; }

  // ggml's product, without the bias.
  std::span<const float> multiply(const Logits& state, int threads) const;

 private:
  std::string folder_;
  Rows states_;
  Rows bias_;
  OutputLayer layer_;
  ggml_backend_ptr backend_;
  ggml_context_ptr context_;
  ggml_tensor* hidden_;
  ggml_cgraph* graph_;
};

}  // namespace tokendraw::bench
