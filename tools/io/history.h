// History files: {"prompt": [ids], "output": [ids]}.
#pragma once

#include <string>
#include <vector>

#include "tokendraw/sequence.h"

namespace tokendraw::tools {

struct History {
  std::vector<Token> prompt;
  std::vector<Token> output;

  // A sequence that has accepted this history, and has room for `spare` more tokens.
  [[nodiscard]] Sequence start(const Request& request, std::int32_t spare = 1) const;
};

History read_history(const std::string& path);

std::string history_json(const Sequence& sequence);

}  // namespace tokendraw::tools
