// A head on the CPU: its screen, its threads, and the rows that it is working on.
#pragma once

#include <array>
#include <mutex>
#include <optional>

#include "backend/cpu/head/row.h"
#include "backend/cpu/head/stored_screen.h"
#include "backend/cpu/head/threads.h"
#include "backend/cpu/kernel.h"

namespace tokendraw::cpu {

// Arguments have been checked. A Logits here is one hidden state.
class HostHead {
 public:
  // With no screen and no calibration, it learns from its first steps.
  HostHead(const Matrix& weights, const Finish& finish, HeadOptions options, StoredScreen screen,
           std::optional<ScreenFile> file);

  // Builds the screen once the first steps have brought enough hidden states. It may throw, so it
  // comes before a call's work.
  void build_when_ready();

  // At most Head::kRowsAtOnce.
  void expect(std::span<const Logits> states);
  // Runs a step on the job's hidden state.
  Draw draw(const Kernel& kernel, Scratch& scratch, const Job& job);
  // Each writes n_vocab values for each of the states, which are at most Head::kRowsAtOnce.
  void write_logits(std::span<const Logits> states, float* out);
  void write_bounds(const Logits& state, float* out);

  void set_threads(i32 threads);
  void describe(Head::Info& info);

 private:
  static constexpr std::size_t kStatesToLearnFrom = 256;

  enum class Phase : std::uint8_t { expected, screened, whole };

  struct Row : HeadRow {
    Phase phase = Phase::expected;
    bool was_drawn = false;

    [[nodiscard]] bool is_waiting() const { return phase == Phase::expected && !was_drawn; }
  };

  // The caller of each of these holds the lock.
  void set_rows(std::span<const Logits> states);
  [[nodiscard]] bool holds(const Row& row, const Logits& state) const;
  // These two serve the rows that are waiting as well.
  void screen(Row& first);
  void compute_whole(Row& first);
  [[nodiscard]] bool screen_helps(const ScreenedRow& row) const;
  void refine(Row& row, std::span<Token> ids);
  void multiply(std::span<const float* const> states, float* const* outputs, const Token* ids,
                i32 count);
  // Calls work(worker, begin, end) for pieces of [0, n) that have at least `least` items.
  template <class Work>
  void share_out(i32 n, i32 least, Work work);

  Matrix weights_;
  Finish finish_;
  HeadOptions options_;
  HeadKernel kernel_;
  StoredScreen screen_;
  std::optional<ScreenFile> file_;

  std::mutex mutex_;
  std::unique_ptr<StepThreads> threads_;
  Buffer memory_;
  std::array<Row, Head::kRowsAtOnce> rows_;
  std::size_t n_rows_ = 0;
  Token* wanted_ = nullptr;
  std::vector<float> decoded_;       // for each worker
  std::vector<float> first_states_;  // while it has a capacity, the head is learning
  i64 n_drawn_ = 0;
  i64 n_exact_ = 0;
};

}  // namespace tokendraw::cpu
