// What `explain` prints for one row.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/model_info.h"
#include "tokendraw/sampler.h"

namespace tokendraw::tools {

// A token's probability going into a stage, and coming out.
struct Change {
  Token id;
  float before;
  float after = 0;
  float logit_change = 0;  // for a demoted token
};

struct StageReport {
  std::string_view name;
  Status status = Status::ok;  // of the chain, if it ended here
  std::size_t n_kept = 0;
  std::size_t n_removed = 0;
  std::size_t n_demoted = 0;
  double removed_mass = 0;
  std::vector<Change> top;      // the likeliest survivors
  std::vector<Change> removed;  // the likeliest of the rest
  std::vector<Change>
      demoted;  // the survivors whose logit a penalty or bias lowered, likeliest first
};

struct Explanation {
  std::size_t row = 0;
  std::uint64_t seed = 0;
  std::vector<StageReport> stages;  // the first is the row as given
  Draw draw;
  bool is_thinking = false;
  bool is_post_thinking = false;
  std::int32_t loop_period = 0;
};

// A model adds token texts, and may be null.
std::string as_chart(const Explanation& explanation, const ModelInfo* model);
std::string as_json(const Explanation& explanation);

}  // namespace tokendraw::tools
