// What is timed, and the goals.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tokendraw/settings.h"

namespace tokendraw::bench {

inline constexpr double kLeastSpeedUp = 4;       // over FlashInfer
inline constexpr double kMostAddedPercent = 50;  // by the stages that read the history

struct Chain {
  std::string name;
  Settings settings;
  std::size_t history = 0;
};

struct Case {
  Chain chain;
  std::string shape;
  DType type;
  std::int32_t n_vocab;
  std::int32_t n_rows;

  // Such as "/top_p/real/bf16/v128256/b32/".
  [[nodiscard]] std::string name() const;
  // On an H100.
  [[nodiscard]] std::optional<double> goal_us() const;
};

// Top-k 50, top-p 0.9 and temperature 0.8. The chains with a history add to it.
Chain usual_chain();

// The cases of one chain are together.
std::vector<Case> all_cases();

}  // namespace tokendraw::bench
