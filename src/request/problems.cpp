#include "request/problems.h"

#include <algorithm>

namespace tokendraw {
namespace {

constexpr std::size_t kLongestLine = 299;
constexpr std::size_t kMostShown = 64;  // more than a line can hold

}  // namespace

void Problems::add(std::string_view field, std::string message, std::string advice) {
  if (std::ranges::count(problems_, message, &Problem::message) > 0) return;
  problems_.push_back({std::string(field), std::move(message), std::move(advice)});
}

// The first n_whole of the n_named problems are given whole, and those after n_named are counted.
std::string Problems::line(std::size_t n_whole, std::size_t n_named, bool advises) const {
  std::string text = std::to_string(problems_.size()) + " errors:";
  for (std::size_t i = 0; i < n_whole; ++i) {
    text += " (" + std::to_string(i + 1) + ") " + problems_[i].message;
    text += (advises ? problems_[i].advice : "") + ".";
  }
  for (std::size_t i = n_whole; i < n_named; ++i)
    text += (i == n_whole ? " Also wrong: " : ", ") + problems_[i].field;
  if (n_named < problems_.size())
    text += " and " + std::to_string(problems_.size() - n_named) + " more";
  return text;
}

void Problems::throw_if_any() const {
  if (problems_.empty()) return;
  if (problems_.size() == 1) throw Error(problems_[0].message + problems_[0].advice);
  std::size_t n_named = std::min(problems_.size(), kMostShown);
  std::size_t n_whole = n_named;
  std::string text = line(n_whole, n_named, true);
  if (text.size() > kLongestLine) text = line(n_whole, n_named, false);
  while (text.size() > kLongestLine && n_whole > 1) text = line(--n_whole, n_named, false);
  while (text.size() > kLongestLine && n_named > 1) text = line(n_whole, --n_named, false);
  throw Error(text);
}

}  // namespace tokendraw
