#include "request/names.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace tokendraw {
namespace {

constexpr std::size_t kLongestCompared = 64;

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 0; i < to.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i] ? 0 : 1);
      diagonal = std::exchange(row[i + 1], std::min({replaced, row[i] + 1, row[i + 1] + 1}));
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

std::string_view nearest_name(std::string_view name, std::span<const std::string_view> known) {
  const std::string typed = folded(name.substr(0, kLongestCompared));
  return std::ranges::min(
      known, {}, [&](std::string_view other) { return edit_distance(typed, folded(other)); });
}

}  // namespace tokendraw
