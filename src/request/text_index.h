// Finds a vocabulary's tokens by their texts.
#pragma once

#include <array>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw {

// The tokens with one first byte are sorted when a search first needs them, so a vocabulary pays
// only for what its requests look up. Any thread may call it. No text given to it may be empty.
class TextIndex {
 public:
  // The texts must outlive the index.
  explicit TextIndex(std::span<const std::string> texts) : texts_(texts) {}

  // The tokens whose text `text` starts with, shortest first. Those with one text are in id order.
  std::vector<Token> prefixes_of(std::string_view text);
  // The tokens whose text starts with `text`, and goes on.
  std::span<const Token> extensions_of(std::string_view text);

 private:
  std::span<const Token> starting_with(char byte);

  std::span<const std::string> texts_;
  std::mutex mutex_;
  std::array<std::optional<std::vector<Token>>, 256> by_first_byte_;
};

}  // namespace tokendraw
