#include "request/names.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace tokendraw {
namespace {

constexpr std::size_t kLongestCompared = 64;
constexpr std::size_t kMostEdits = 3;
constexpr std::size_t kLettersPerEdit = 4;

// Swapping two neighbours counts as one edit.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> above = row;
  std::vector<std::size_t> two_above = row;
  for (std::size_t i = 0; i < from.size(); ++i) {
    std::swap(two_above, above);
    std::swap(above, row);
    row[0] = i + 1;
    for (std::size_t j = 0; j < to.size(); ++j) {
      row[j + 1] = std::min({above[j] + (from[i] == to[j] ? 0 : 1), above[j + 1] + 1, row[j] + 1});
      if (i > 0 && j > 0 && from[i] == to[j - 1] && from[i - 1] == to[j])
        row[j + 1] = std::min(row[j + 1], two_above[j - 1] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string folded(std::string_view name) {
  std::string result;
  for (const char letter : name) {
    if (letter == '_' || letter == '-' || letter == '.' || letter == ' ') continue;
    result += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return result;
}

std::string suggestion(std::string_view name, std::span<const std::string_view> known) {
  const std::string typed = folded(name.substr(0, kLongestCompared));
  std::size_t too_far = std::min((typed.size() + 1) / kLettersPerEdit, kMostEdits) + 1;
  std::string_view nearest;
  for (const std::string_view other : known) {
    const std::string candidate = folded(other);
    if (candidate.size() >= typed.size() + too_far || typed.size() >= candidate.size() + too_far)
      continue;
    if (const std::size_t distance = edit_distance(typed, candidate); distance < too_far) {
      too_far = distance;
      nearest = other;
    }
  }
  return nearest.empty() ? "" : "; the nearest known name is " + std::string(nearest);
}

std::vector<std::string_view> pieces_of(std::string_view text, std::string_view separators,
                                        std::string_view padding) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find_first_of(separators));
    text.remove_prefix(std::min(piece.size() + 1, text.size()));
    if (const std::size_t start = piece.find_first_not_of(padding); start != std::string_view::npos)
      pieces.push_back(piece.substr(start, piece.find_last_not_of(padding) + 1 - start));
  }
  return pieces;
}

}  // namespace tokendraw
