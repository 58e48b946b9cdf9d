// From a request's bytes to JSON, within the limits on size and depth.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace tokendraw {

using Json = nlohmann::json;

// Gives an object, or throws Error. Python's Infinity, -Infinity and NaN arrive as strings.
Json parse_document(std::string_view text);

// A user's value as a short line of ASCII, for messages.
std::string shown(const Json& value);

}  // namespace tokendraw
