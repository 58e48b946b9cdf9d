// One batch of logits on the device, and the time that each contender takes over it.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "inputs.h"
#include "timer.h"
#include "tokendraw/device.h"

namespace tokendraw::bench {

// Times are empty where the contender's tokens were wrong; standard error then says how.
class Batch {
 public:
  Batch(const SourceRows& sources, std::int32_t n_rows, const Timer& timer);

  [[nodiscard]] double read_us() const;
  // Each step accepts its tokens, so histories and positions advance.
  [[nodiscard]] std::optional<double> tokendraw_us(const Settings& settings,
                                                   std::span<const Token> history,
                                                   const DeviceOptions& options) const;
  [[nodiscard]] std::optional<double> flashinfer_us(const Settings& settings) const;

 private:
  // Gives row i the source row `first + i`, so that a small batch meets every source.
  void fill(int first) const;
  [[nodiscard]] std::vector<Token> tokens() const;
  // The rows that the CPU checks, spread over the batch.
  [[nodiscard]] std::vector<int> checked_rows() const;
  [[nodiscard]] bool within_cuts(Settings settings) const;

  const SourceRows& sources_;
  std::int32_t n_rows_;
  const Timer& timer_;
  DeviceArray<std::byte> device_sources_;
  DeviceArray<std::byte> logits_;
  DeviceArray<Token> tokens_;
};

}  // namespace tokendraw::bench
