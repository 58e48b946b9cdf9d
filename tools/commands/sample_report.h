// What `sample` prints for one row. A model adds token texts, and may be null.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/model_info.h"
#include "tokendraw/sampler.h"

namespace tokendraw::tools {

// A part that was not asked for is unset.
struct RowReport {
  std::size_t row = 0;
  Draw draw;
  std::optional<std::vector<Candidate>> kept;
  std::optional<std::vector<Candidate>> top;
  std::optional<std::map<Token, std::int64_t>> counts;
};

std::string as_json(const RowReport& report, const ModelInfo* model);
std::string as_text(const RowReport& report, const ModelInfo* model);

// The id, then the text in quotes.
std::string token_label(Token token, const ModelInfo* model);

}  // namespace tokendraw::tools
