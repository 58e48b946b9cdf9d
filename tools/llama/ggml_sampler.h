// `sample --backend ggml`: narrows each row in a ggml graph, as llama.cpp's backend sampling would.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "device/device.h"
#include "tokendraw/llama.hpp"

namespace tokendraw::tools {

class GgmlSampler {
 public:
  // Every row's sequence must have the history of `start`.
  GgmlSampler(const Sequence& start, const std::string& device);

  // Which stages run where.
  [[nodiscard]] std::string describe() const;

  // Sampler::draw, where `host` runs what the graph leaves.
  void draw(Sampler& host, std::span<BatchRow> rows);

 private:
  void narrow(const Logits& row);

  Request request_;
  llama::Device device_;
  llama_sampler_ptr chain_;
  llama::GraphRunner runner_;
  const void* narrowed_row_ = nullptr;
  std::vector<float> logits_;
  std::vector<Token> ids_;
  float marker_ = 0;
};

}  // namespace tokendraw::tools
