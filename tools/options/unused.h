// What the user gave and a command does not use. It is said, so that nothing is dropped silently.
#pragma once

#include <string>
#include <vector>

#include "tokendraw/request.h"

namespace tokendraw::tools {

// The names may point into the request that they came from.
using Unused = std::vector<Request::Inactive>;

// Prints a line for each on standard error.
void warn_of(const Unused& unused);

// Adds an "inactive" field to a line that holds one JSON object, unless the list is empty.
std::string with_unused(std::string json_line, const Unused& unused);

}  // namespace tokendraw::tools
