// Sequences in numbered slots that advance together, on the host or on a CUDA device, with the same
// results and the same errors. This header needs no CUDA header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "tokendraw/sampler.h"

namespace tokendraw {

// A cudaStream_t; null is the default stream. The host has no use for it.
using Stream = void*;

// What one row asks for. A count is held to the size of the step's buffer.
struct RowOptions {
  static constexpr std::int32_t kRequested = -1;

  std::uint32_t attempt = 0;
  std::int32_t top = 0;  // kRequested: the request's n_probs
  std::int32_t kept = 0;
  LogProbs logprobs = LogProbs::none;
  bool processed = false;
};

// One step for a batch. Every pointer is to the memory of the batch's back end, strides count
// elements, and an output that is null is not computed.
struct BatchStep {
  const void* logits = nullptr;
  DType type = DType::f32;
  std::int32_t n_rows = 0;
  std::int64_t row_stride = 0;  // 0: n_vocab. A GPU is fastest where rows start on 16 bytes.
  // Each row's sequence. Null: row i has slot i. No two rows may share one, which only the CPU
  // checks, since a device would have to be waited for.
  const std::int32_t* slots = nullptr;
  const std::uint32_t* masks = nullptr;  // a row each, as DrawOptions::mask
  std::int64_t mask_stride = 0;          // 0: mask_words

  bool accept = true;  // whether each drawn token joins its sequence, and each rewind is made
  std::uint32_t attempt = 0;
  std::int32_t first_stage = 0;
  std::int32_t last_stage = std::numeric_limits<std::int32_t>::max();
  LogProbs logprobs = LogProbs::none;

  Token* tokens = nullptr;  // a row each, as Draw::token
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

  // In each mask; 0: those that n_vocab needs. The tokens past a mask's last word are banned.
  std::int32_t mask_words = 0;
  // A row each. They replace `attempt` and `logprobs`, and say which of the outputs a row gets.
  const RowOptions* row_options = nullptr;
  // A row each: how many tokens of the distribution that `logprobs` describes have at least the
  // drawn token's logit, so 1 for the best. It is 0 where the row failed or has no `logprobs`.
  std::int32_t* ranks = nullptr;

  // A row each: a token to take in place of the draw, with all outputs and learning as if it had
  // been drawn. One that did not survive has a log-probability of -infinity, ranks after all the
  // survivors, and teaches nothing. A row whose entry is outside the vocabulary draws.
  const Token* given = nullptr;
  float* entropies = nullptr;  // a row each, unless it fails: of the final distribution, in nats
  // Makes `logits` hidden states for this head, which is on the batch's back end. The row stride
  // then defaults to its width, and on a device the scratch also has to hold its scratch_bytes.
  const Head* head = nullptr;
};

struct BatchOptions {
  Backend backend = Backend::cpu;  // cuda is the current device; cuda_emulated takes host memory
  // On the CPU, the caller's included. With 0 the batch has no scratch memory of its own, and
  // borrows one that all such batches of the calling thread share.
  std::int32_t threads = 1;
  std::int32_t blocks_per_row = 0;  // forces a GPU's split over up to 16 blocks; 0 fits it
  bool always_grows = false;        // on a device, even a sequence that was given a capacity
};

// One thread at a time may call it. On a device, calls are queued on their stream, and the caller
// orders them, usually by giving them one stream. Bad arguments and CUDA failures throw Error.
//
// A history grows as it needs to. On a device, that makes a call wait once in thousands of steps,
// unless the sequence was given a capacity: that is final, and past it rows get history_full.
// docs/cuda.md says what happens in a graph.
class TOKENDRAW_API Batch {
 public:
  Batch(std::int32_t n_vocab, std::int32_t n_slots, const BatchOptions& options = {});
  Batch(const Batch&) = delete;
  Batch(Batch&& other) noexcept;
  Batch& operator=(const Batch&) = delete;
  Batch& operator=(Batch&& other) noexcept;
  ~Batch();

  // Copies a sequence into a slot, replacing what was there. Its request has this n_vocab. A graph
  // captured earlier sees the new sequence.
  void join(std::int32_t slot, const Sequence& sequence, Stream stream = nullptr);
  void leave(std::int32_t slot, Stream stream = nullptr);
  [[nodiscard]] bool holds(std::int32_t slot) const;
  // Waits for the stream, and returns a copy of the sequence.
  [[nodiscard]] Sequence read(std::int32_t slot, Stream stream = nullptr);
  // On the CPU, the sequence itself, until the slot next changes hands.
  [[nodiscard]] Sequence& sequence(std::int32_t slot);

  // On a device it is one launch for each 256 rows, and a graph can capture it.
  void step(const BatchStep& step);
  // 0 on the CPU.
  [[nodiscard]] std::size_t scratch_bytes(std::int32_t n_rows) const;

  // Forgets the newest `count` tokens, or all where there are fewer.
  void roll_back(std::int32_t slot, std::int32_t count, Stream stream = nullptr);
  // Adds a token to each row's sequence; `slots` is as in BatchStep. A token outside the
  // vocabulary, such as kNoToken, is passed over. A sequence that is full takes none, and its steps
  // report history_full.
  void accept(const Token* tokens, const std::int32_t* slots, std::int32_t n_rows,
              Stream stream = nullptr);

  // Moves every sequence to another back end, or to the device that is now current. It reads them
  // on the stream `from`, and writes them on `to`.
  void move_to(Backend backend, Stream from = nullptr, Stream to = nullptr);

  [[nodiscard]] std::int32_t n_vocab() const;
  [[nodiscard]] std::int32_t n_slots() const;
  [[nodiscard]] Backend backend() const;
  // The `top_size` that LogProbs::requested needs. Unset where no request sets n_probs.
  [[nodiscard]] std::optional<std::int32_t> requested_top() const;

  struct Impl;
  [[nodiscard]] Impl& impl() const { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace tokendraw
