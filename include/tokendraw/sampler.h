#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tokendraw/sequence.h"

namespace tokendraw {

class Head;

// One row of logits in host memory, aligned to its element type. It is only read, and never past
// the request's n_vocab.
struct Logits {
  const void* data = nullptr;
  std::size_t size = 0;  // elements; at least n_vocab, unless `ids` is set
  DType type = DType::f32;
  // Makes the row sparse: element i is the logit of ids[i], and every other token is banned.
  const Token* ids = nullptr;
  // Element i is at data[i * stride], and its id at ids[i * stride], as in an array of records.
  // With a stride above 1, an id outside the vocabulary is padding and no error.
  std::uint16_t stride = 1;
  // Makes the data a hidden state, whose logits this head computes as they are needed.
  const Head* head = nullptr;

  Logits() = default;
  Logits(const void* row, std::size_t count, DType dtype) : data(row), size(count), type(dtype) {}
  Logits(std::span<const float> row) : data(row.data()), size(row.size()) {}
  Logits(const std::vector<float>& row) : data(row.data()), size(row.size()) {}
};

// What else a draw takes and gives. No output changes the token.
struct DrawOptions {
  // Bit (id % 32) of word (id / 32) is set where the token is allowed. Empty: all are. The
  // tokens past its last word are banned.
  std::span<const std::uint32_t> mask;
  // Raise it to draw afresh at one position.
  std::uint32_t attempt = 0;
  // Runs only request.stages()[first_stage, last_stage).
  std::int32_t first_stage = 0;
  std::int32_t last_stage = std::numeric_limits<std::int32_t>::max();

  // Receives the survivors in rank order, as many as fit.
  std::span<Candidate> kept;
  // Receives n_vocab logits after every stage, with removed tokens at -infinity.
  std::span<float> processed;
  LogProbs logprobs = LogProbs::none;
  // Receives the likeliest tokens of the `logprobs` distribution.
  std::span<Candidate> top;
};

// One row of a batch. Rows may lie anywhere, so any stride works.
struct BatchRow {
  Sequence* sequence = nullptr;  // no two rows of a batch may share one
  Logits logits;
  DrawOptions options;
  Draw result;
};

// With a CUDA back end, Sampler copies rows to the device and waits: that is for checking.
// Servers use DeviceSampler.
enum class Backend : std::uint8_t { cpu, cuda, cuda_emulated };

struct SamplerOptions {
  std::int32_t threads = 1;  // for batches, the caller's included
  std::string simd;          // one of simd_targets(); empty: the best
  Backend backend = Backend::cpu;
};

// The scratch memory and threads that draws use. It serves any request of up to n_vocab tokens,
// and allocates nothing once it is made. One thread at a time may call it.
class TOKENDRAW_API Sampler {
 public:
  explicit Sampler(std::int32_t n_vocab, const SamplerOptions& options = {});
  Sampler(const Sampler&) = delete;
  Sampler(Sampler&& other) noexcept;
  Sampler& operator=(const Sampler&) = delete;
  Sampler& operator=(Sampler&& other) noexcept;
  ~Sampler();

  // Draws the next token without accepting it. Throws Error for a bad argument; a bad row only
  // gets a status. To make a rewind, roll the sequence back by take_back() tokens.
  Draw draw(Sequence& sequence, const Logits& logits, const DrawOptions& options = {});
  void draw(std::span<BatchRow> rows);

  // Draws, accepts each token whose status is ok, and makes each rewind.
  Draw sample(Sequence& sequence, const Logits& logits, const DrawOptions& options = {});
  void sample(std::span<BatchRow> rows);

  [[nodiscard]] std::int32_t n_vocab() const;
  // The vector target in use.
  [[nodiscard]] std::string_view simd() const;

  struct Impl;
  [[nodiscard]] Impl& impl() const { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

// The vector targets that this processor runs, best first. The last is "portable".
TOKENDRAW_API std::vector<std::string_view> simd_targets();

}  // namespace tokendraw
