// Matching the names that people type.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tokendraw {

// Drops letter case and separators, so that top_k, Top-K and topK are one name.
std::string folded(std::string_view name);

// The end of a message that offers the nearest of `known`. It is empty unless one is so near that
// `name` may be a slip for it.
std::string suggestion(std::string_view name, std::span<const std::string_view> known);

// The parts of the text between separators, without the padding at their ends. None is empty.
std::vector<std::string_view> pieces_of(std::string_view text, std::string_view separators,
                                        std::string_view padding = " \t\r");

}  // namespace tokendraw
