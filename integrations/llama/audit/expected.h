// What a case should keep, by the plain reference, which shares no code with any sampler.
#pragma once

#include <vector>

#include "audit/cases.h"

namespace tokendraw::audit {

// A cut may fall on either side of a token this close to it: in mass for top_p, and in
// log-probability for min_p.
inline constexpr double kRoundingMargin = 1.0 / 32768;

// Every kept set is the start of one ranking, so a count describes it.
struct Expected {
  std::vector<double> edited;  // logits by token, after the edits
  std::vector<double> ranked;  // the live ones of those, falling
  std::size_t count = 0;
  std::size_t fewest = 0;  // with every cut moved by the margin, either way
  std::size_t most = 0;
  std::size_t without_floor = 0;      // as if min_keep were 0
  std::vector<double> probabilities;  // of the `count` kept tokens, by rank
};

Expected expected_of(const Case& item);

}  // namespace tokendraw::audit
