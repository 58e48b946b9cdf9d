// Sampling on a CUDA device, with the CPU's results. This header needs no CUDA header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "tokendraw/sampler.h"

namespace tokendraw {

// A cudaStream_t; null is the default stream.
using Stream = void*;

// One step for a batch. Every pointer is to device memory, strides count elements, and an output
// that is null is not computed.
struct DeviceStep {
  const void* logits = nullptr;
  DType type = DType::f32;
  std::int32_t n_rows = 0;
  std::int64_t row_stride = 0;  // 0: n_vocab. Rows that start on 16 bytes are read fastest.
  // Each row's sequence; no two rows may share one. Null: row i has slot i.
  const std::int32_t* slots = nullptr;
  const std::uint32_t* masks = nullptr;  // a row each, as DrawOptions::mask
  std::int64_t mask_stride = 0;          // 0: the words that n_vocab needs

  bool accept = true;  // whether each drawn token joins its sequence
  std::uint32_t attempt = 0;
  std::int32_t first_stage = 0;
  std::int32_t last_stage = std::numeric_limits<std::int32_t>::max();
  LogProbs logprobs = LogProbs::none;

  Token* tokens = nullptr;  // a row each; kNoToken where the row failed
  Draw* draws = nullptr;    // a row each: status, token, log-probability and counts
  Candidate* top = nullptr;
  std::int32_t top_size = 0;  // entries a row
  Candidate* kept = nullptr;
  std::int32_t kept_size = 0;
  float* processed = nullptr;
  std::int64_t processed_stride = 0;  // 0: n_vocab

  void* scratch = nullptr;  // scratch_bytes(n_rows), aligned to 16; it may hold anything
  std::size_t scratch_bytes = 0;
  Stream stream = nullptr;
};

struct DeviceOptions {
  Backend backend = Backend::cuda;  // with cuda_emulated, device memory is host memory
  std::int32_t blocks_per_row = 0;  // forces a split over up to 16 blocks; 0 fits it to the batch
};

// Sequences that live on the current CUDA device, in numbered slots, and the steps that advance
// them. Calls are queued on their stream, and only `read` waits. The caller orders the calls on one
// DeviceSampler, usually by giving them one stream. Bad arguments and CUDA failures throw Error.
class TOKENDRAW_API DeviceSampler {
 public:
  DeviceSampler(std::int32_t n_vocab, std::int32_t n_slots, const DeviceOptions& options = {});
  DeviceSampler(const DeviceSampler&) = delete;
  DeviceSampler(DeviceSampler&& other) noexcept;
  DeviceSampler& operator=(const DeviceSampler&) = delete;
  DeviceSampler& operator=(DeviceSampler&& other) noexcept;
  ~DeviceSampler();

  // Copies a sequence into a slot, replacing what was there. Its request has this n_vocab, and its
  // capacity is final. A graph captured earlier sees the new sequence.
  void join(std::int32_t slot, const Sequence& sequence, Stream stream = nullptr);
  void leave(std::int32_t slot, Stream stream = nullptr);
  // Waits for the stream, and returns a copy of the sequence.
  [[nodiscard]] Sequence read(std::int32_t slot, Stream stream = nullptr);

  // One launch for each 256 rows, with no allocation, upload or wait, so a graph can capture it.
  void step(const DeviceStep& step);
  [[nodiscard]] std::size_t scratch_bytes(std::int32_t n_rows) const;

  // Forgets the newest `count` tokens, or all where there are fewer.
  void roll_back(std::int32_t slot, std::int32_t count, Stream stream = nullptr);
  // Adds a token to each row's sequence, from device memory; `slots` is as in DeviceStep. A token
  // outside the vocabulary, such as kNoToken, is passed over. A sequence that is full takes none,
  // and its steps report history_full.
  void accept(const Token* tokens, const std::int32_t* slots, std::int32_t n_rows,
              Stream stream = nullptr);

  [[nodiscard]] std::int32_t n_vocab() const;
  [[nodiscard]] std::int32_t n_slots() const;

  struct Impl;
  [[nodiscard]] Impl& impl() const { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace tokendraw
