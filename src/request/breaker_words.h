// Lays DRY's breakers out as the words of a BreakerTable (sequence/breakers.h).
#pragma once

#include <map>
#include <span>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw {

// Breakers as tokens. Thousands of openers can have the same tails, so they share one list.
struct Breakers {
  using TailList = std::vector<std::int32_t>;  // indices into `tails`

  std::vector<std::vector<Token>> tails;  // each from its last token to its first
  std::vector<TailList> lists;
  std::map<Token, std::int32_t> list_of_opener;

  std::int32_t add_tail(std::vector<Token> tail);
  // Throws Error once the lists outgrow the limit on a table.
  std::int32_t add_list(TailList list);

  [[nodiscard]] std::vector<std::int32_t> words() const;
  // The inverse of `words`.
  static Breakers of(std::span<const std::int32_t> words);

 private:
  std::size_t n_listed_ = 0;
};

}  // namespace tokendraw
