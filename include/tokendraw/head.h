// A model's output layer as a source of rows, which computes only the logits that can matter.
// docs/head.md is the manual.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tokendraw/batch.h"

namespace tokendraw {

inline constexpr std::int32_t kMaxWidth = 1 << 14;

// Token i's logit is scale * (row i . hidden + bias[i]), and with a soft cap c it then becomes
// c * tanh(logit / c). A Head reads the weights and the bias in place, so they must outlive it
// and never change.
struct OutputLayer {
  using Decode = void (*)(const void* row, float* weights, std::int64_t width);

  const void* weights = nullptr;  // a row for each token
  std::int32_t n_vocab = 0;
  std::int32_t width = 0;
  DType type = DType::f32;
  std::int64_t row_bytes = 0;  // from one row to the next; 0: they lie side by side
  // For a quantised type, on the CPU: writes one row as f32, on any thread. It replaces `type`,
  // and needs `row_bytes`.
  Decode decode = nullptr;
  const float* bias = nullptr;
  float scale = 1;
  float soft_cap = 0;
  // Where the weights and the bias lie, and which batches the head serves.
  Backend backend = Backend::cpu;
};

struct HeadOptions {
  // Gives hidden states of real text, in host memory and one after another. It is not called when
  // the cache has the screen. With neither, a head on the CPU learns from its first steps.
  std::function<std::vector<float>()> calibration;
  double risk = 0;           // the most that the chance of a step unlike the dense one may be
  bool draft = false;        // for a drafter, whose steps need only be close to the dense ones
  std::string cache;         // a folder for screens; empty: none
  std::int32_t threads = 1;  // that share a step on the CPU, the caller's included
  std::string simd;
  std::function<void(double done)> progress;  // of a build, from 0 to 1
};

// The cache that the command and the adapters use.
TOKENDRAW_API std::string screen_cache();
// A text whose hidden states calibrate a language model's head: prose, code and several languages.
TOKENDRAW_API std::string_view calibration_text();
// A `progress` that writes to standard error.
TOKENDRAW_API void print_progress(double done);

// Any number of threads may use it; their steps take turns. It must outlive the calls that take
// its rows.
class TOKENDRAW_API Head {
 public:
  static constexpr std::int32_t kRowsAtOnce = 8;

  struct Info {
    std::int32_t bits = 0;  // for each weight that the screen codes; 0 while there is no screen
    bool from_cache = false;
    // The share of the weights' bytes that a step with a cut is expected to read, the screen's
    // included.
    double expected_share = 1;
    std::size_t screen_bytes = 0;
    std::size_t host_bytes = 0;  // all that it has allocated
    std::size_t device_bytes = 0;
    // On the CPU so far: hidden states that were drawn from, and exact logits computed for them.
    std::int64_t rows = 0;
    std::int64_t exact_logits = 0;
  };

  explicit Head(const OutputLayer& given, HeadOptions options = {});
  Head(const Head&) = delete;
  Head(Head&& other) noexcept;
  Head& operator=(const Head&) = delete;
  Head& operator=(Head&& other) noexcept;
  ~Head();

  // The row for a hidden state, or a Draft's rows for several. It points to them and to the head.
  [[nodiscard]] Logits operator()(Logits hidden) const {
    hidden.head = this;
    return hidden;
  }

  // Names up to kRowsAtOnce hidden states that separate calls will draw from next, so that one pass
  // over the screen serves them all. Batches and verification do this themselves.
  void expect(const Logits& hidden) const;

  // Writes all n_vocab logits for each hidden state. Both arrays are in the back end's memory.
  void logits(const Logits& hidden, std::span<float> out, Stream stream = nullptr) const;
  // The same on the CPU, with the screen's upper bounds, or a drafter's estimates, in their place.
  void bounds(const Logits& hidden, std::span<float> out) const;

  // For an engine whose own number of threads may change.
  void set_threads(std::int32_t threads);

  // What a step on a device needs beside Batch::scratch_bytes or verify_scratch_bytes.
  [[nodiscard]] std::size_t scratch_bytes(std::int32_t n_rows) const;

  [[nodiscard]] const OutputLayer& layer() const { return layer_; }
  [[nodiscard]] Info info() const;

  struct Impl;
  [[nodiscard]] Impl& impl() const { return *impl_; }

 private:
  OutputLayer layer_;
  std::unique_ptr<Impl> impl_;
};

// Head::scratch_bytes, or 0 for no head.
inline std::size_t scratch_bytes_of(const Head* head, std::int32_t n_rows) {
  return head != nullptr ? head->scratch_bytes(n_rows) : 0;
}

// Whether a screen can spare this request's steps any work. It cannot where a stage or the
// request's log-probabilities need the whole row.
TOKENDRAW_API bool can_screen(const Request& request);

}  // namespace tokendraw
