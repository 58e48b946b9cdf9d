// The rows and requests that an audit runs.
#pragma once

#include <string>
#include <vector>

#include "tokendraw/request.h"

namespace tokendraw::audit {

// A row that a reproduction can spell in a few lines: logit i is listed, or else it is
// tail_top - tail_step * (i * kStride % tail_levels).
struct Row {
  static constexpr std::int64_t kStride = 7919;

  std::string name;
  std::vector<float> listed;
  std::int32_t tail_size = 0;
  float tail_top = 0;
  float tail_step = 0;
  std::int32_t tail_levels = 1;

  [[nodiscard]] std::int32_t size() const;
  [[nodiscard]] std::vector<float> logits() const;
};

// The sampler that selects a token after the stages, if any does.
enum class Ending : std::uint8_t { none, greedy, draw };

struct Case {
  std::string suite;
  Row row;
  std::string settings;  // a JSON request, in which every edit comes before every cut
  Ending ending = Ending::none;
  std::vector<Token> history;
  bool cloned = false;  // the sampler is cloned after the history, and the clone is run

  [[nodiscard]] Request request() const;
  [[nodiscard]] std::string description() const;
};

inline constexpr std::string_view kGridSuite = "grid";

// The 144 cells of the base grid, then the other suites.
std::vector<Case> all_cases();

}  // namespace tokendraw::audit
