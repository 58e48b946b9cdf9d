// The peer: FlashInfer's default route from logits to tokens.
#pragma once

#include <cstdint>

#include "runtime.h"

namespace tokendraw::bench {

// Plain types only, since the adapter is compiled as FlashInfer compiles itself, in C++17.
struct FlashInferCall {
  void* logits;
  bool bf16;
  std::uint32_t n_rows;
  std::uint32_t n_vocab;
  float temperature;
  std::uint32_t top_k;  // 0: off; at most 256
  float top_p;
  float min_p;  // above 0, it replaces top_p
  std::uint64_t* seed;
  std::int32_t* tokens;
};

class FlashInfer {
 public:
  FlashInfer(const FlashInferCall& call, cudaStream_t stream);
  void launch() const;

 private:
  template <class Logit>
  void from_top_k(Logit* logits) const;
  template <class Logit>
  void from_whole_rows(Logit* logits) const;
  void draw(std::uint32_t width, std::int32_t* choices) const;

  FlashInferCall call_;
  cudaStream_t stream_;
  DeviceArray<float> selected_, widened_, probabilities_;
  DeviceArray<std::int32_t> indices_;
  DeviceArray<bool> valid_;
  DeviceArray<std::byte> row_states_, workspace_;
};

}  // namespace tokendraw::bench
