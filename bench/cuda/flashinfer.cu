// Makes the calls that FlashInfer 0.6.18's Python API makes, with its defaults:
//   top_k_top_p_sampling_from_logits; softmax, then top_p_ or min_p_sampling_from_probs.
// Where Python turns to PyTorch (temperature, casts, softmax, gather), fewer kernels stand in: our
// own, or FlashInfer's softmax.
#include <cuda_bf16.h>

#include <flashinfer/sampling.cuh>

#include "flashinfer.h"

namespace tokendraw::bench {
namespace {

namespace fi = flashinfer::sampling;

constexpr bool kDeterministic = true;
constexpr std::uint32_t kLeastVocabularyForTopKFirst = 65536;
constexpr std::size_t kBufferBytes = 1 << 20;
constexpr unsigned kThreads = 256;
constexpr unsigned kWarp = 32;

__global__ void widen_fours(const uint2* narrow, float4* wide, std::size_t count) {
  const std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const uint2 bits = narrow[i];
  wide[i] = {__uint_as_float(bits.x << 16), __uint_as_float(bits.x & 0xFFFF0000),
             __uint_as_float(bits.y << 16), __uint_as_float(bits.y & 0xFFFF0000)};
}

// A warp a row.
template <class Logit>
__global__ void softmax_sorted(const Logit* values, float* probabilities, unsigned k, float scale) {
  values += blockIdx.x * k;
  const auto weight = [&](unsigned i) {
    return __expf((static_cast<float>(values[i]) - static_cast<float>(values[0])) * scale);
  };
  float sum = 0;
  for (unsigned i = threadIdx.x; i < k; i += kWarp) sum += weight(i);
  for (unsigned step = kWarp / 2; step > 0; step /= 2) sum += __shfl_xor_sync(~0U, sum, step);
  for (unsigned i = threadIdx.x; i < k; i += kWarp) {
    probabilities[blockIdx.x * k + i] = weight(i) / sum;
  }
}

__global__ void gather(const std::int32_t* indices, unsigned k, std::int32_t* choices) {
  choices[blockIdx.x] = indices[blockIdx.x * k + choices[blockIdx.x]];
}

}  // namespace

FlashInfer::FlashInfer(const FlashInferCall& call, cudaStream_t stream)
    : call_(call),
      stream_(stream),
      selected_(call.top_k > 0 ? std::size_t{call.n_rows} * call.n_vocab : 0, stream),
      widened_(call.bf16 ? std::size_t{call.n_rows} * call.n_vocab : 0, stream),
      probabilities_(std::size_t{call.n_rows} * call.n_vocab, stream),
      indices_(std::size_t{call.n_rows} * call.top_k, stream),
      valid_(call.n_rows, stream),
      row_states_(kBufferBytes, stream),
      workspace_(kBufferBytes, stream) {}

void FlashInfer::draw(std::uint32_t width, std::int32_t* choices) const {
  if (call_.min_p > 0) {
    CHECK_CUDA((fi::MinPSamplingFromProb<float, std::int32_t>(
        probabilities_.data(), nullptr, choices, valid_.data(), nullptr, call_.n_rows, call_.min_p,
        width, kDeterministic, call_.seed, 0, nullptr, 0, stream_)));
  } else {
    CHECK_CUDA((fi::TopPSamplingFromProb<float, std::int32_t>(
        probabilities_.data(), choices, valid_.data(), nullptr, nullptr, call_.n_rows, call_.top_p,
        width, kDeterministic, call_.seed, 0, nullptr, 0, stream_)));
  }
}

template <class Logit>
void FlashInfer::from_top_k(Logit* logits) const {
  auto* values = reinterpret_cast<Logit*>(selected_.data());
  CHECK_CUDA((fi::TopKDispatch<Logit, std::int32_t>(
      logits, indices_.data(), values, call_.n_rows, call_.top_k, call_.n_vocab,
      reinterpret_cast<fi::RadixRowState*>(row_states_.data()), /*sorted_output=*/true,
      kDeterministic, fi::TopKTieBreak::None, stream_)));
  softmax_sorted<<<call_.n_rows, kWarp, 0, stream_>>>(values, probabilities_.data(), call_.top_k,
                                                      1 / call_.temperature);
  CHECK_CUDA(cudaGetLastError());
  draw(call_.top_k, call_.tokens);
  gather<<<call_.n_rows, 1, 0, stream_>>>(indices_.data(), call_.top_k, call_.tokens);
  CHECK_CUDA(cudaGetLastError());
}

template <class Logit>
void FlashInfer::from_whole_rows(Logit* logits) const {
  if (call_.top_k > 0) {
    auto* masked = reinterpret_cast<Logit*>(selected_.data());
    CHECK_CUDA((fi::RadixTopKMaskLogitsMultiCTA<Logit, std::int32_t>(
        logits, masked, nullptr, call_.n_rows, call_.top_k, call_.n_vocab,
        reinterpret_cast<fi::RadixRowState*>(row_states_.data()), stream_)));
    logits = masked;
  }
  float* wide = widened_.data();
  if constexpr (std::is_same_v<Logit, float>) {
    wide = logits;
  } else {
    const std::size_t fours = widened_.bytes() / sizeof(float4);
    widen_fours<<<(fours + kThreads - 1) / kThreads, kThreads, 0, stream_>>>(
        reinterpret_cast<const uint2*>(logits), reinterpret_cast<float4*>(wide), fours);
    CHECK_CUDA(cudaGetLastError());
  }
  const bool dependent_launch = flashinfer::GetCudaComputeCapability().first >= 9;
  CHECK_CUDA(fi::OnlineSoftmax<float>(wide, probabilities_.data(), call_.n_rows, call_.n_vocab,
                                      nullptr, call_.temperature, workspace_.data(),
                                      workspace_.bytes(), dependent_launch, stream_));
  draw(call_.n_vocab, call_.tokens);
}

void FlashInfer::launch() const {
  const auto route = [this](auto* logits) {
    if (call_.top_k > 0 && call_.n_vocab >= kLeastVocabularyForTopKFirst) {
      from_top_k(logits);
    } else {
      from_whole_rows(logits);
    }
  };
  if (call_.bf16) {
    route(static_cast<nv_bfloat16*>(call_.logits));
  } else {
    route(static_cast<float*>(call_.logits));
  }
}

}  // namespace tokendraw::bench
