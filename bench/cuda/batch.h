// One batch of logits on the device, and the time that each contender takes over it.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "inputs.h"
#include "timer.h"
#include "tokendraw/speculate.h"

namespace tokendraw::bench {

struct RowRequest {
  Request request;
  RowOptions asks{};  // with `logprobs`, the rank too
};

// Times are empty where the contender's tokens were wrong; standard error then says how.
class Batch {
 public:
  Batch(const SourceRows& sources, std::int32_t n_rows, const Timer& timer);

  [[nodiscard]] double read_us() const;
  // The rows take the requests in turn. Each step accepts its tokens, so histories advance.
  [[nodiscard]] std::optional<double> tokendraw_us(std::span<const RowRequest> requests,
                                                   std::span<const Token> history,
                                                   const DeviceOptions& options) const;
  // A round in which each draft token is its row's best. A sequence has draft_length + 1 rows.
  [[nodiscard]] std::optional<double> verify_us(const Request& request, int draft_length,
                                                Verification mode,
                                                const DeviceOptions& options) const;
  [[nodiscard]] std::optional<double> flashinfer_us(const Settings& settings) const;

 private:
  // Gives row i the source row `first + i`, so that a small batch meets every source.
  void fill(int first) const;
  [[nodiscard]] std::vector<Token> tokens() const;
  // About so many rows for the CPU to check, spread over the batch.
  [[nodiscard]] std::vector<int> checked_rows(int about) const;
  [[nodiscard]] bool within_cuts(Settings settings) const;

  const SourceRows& sources_;
  std::int32_t n_rows_;
  const Timer& timer_;
  DeviceArray<std::byte> device_sources_;
  DeviceArray<std::byte> logits_;
  DeviceArray<Token> tokens_;
};

}  // namespace tokendraw::bench
