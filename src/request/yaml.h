#pragma once

#include "request/document.h"

namespace tokendraw {

// Gives one YAML document to `tree` as if it were JSON. Throws Error.
void read_yaml(std::string_view text, Json::json_sax_t& tree);

}  // namespace tokendraw
