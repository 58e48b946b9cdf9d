#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tokendraw::tools {

// Cuts a text that arrives in pieces before the first stop string. Empty strings never match.
class StopFilter {
 public:
  explicit StopFilter(std::vector<std::string> stops);

  // Returns the bytes that are now known to come before any stop string, and holds back an ending
  // that may still grow into one.
  std::string push(std::string_view bytes);
  [[nodiscard]] bool stopped() const { return stopped_; }
  // What is held back when the text ends for another reason.
  std::string finish() { return std::exchange(held_, {}); }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  bool stopped_ = false;
};

}  // namespace tokendraw::tools
