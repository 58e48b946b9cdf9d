// Matching the names that people type.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tokendraw {

// Drops letter case and separators, so that top_k, Top-K and topK are one name.
std::string folded(std::string_view name);

// The first of `known` at the least edit distance from `name`.
std::string_view nearest_name(std::string_view name, std::span<const std::string_view> known);

}  // namespace tokendraw
