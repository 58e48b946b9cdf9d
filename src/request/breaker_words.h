// Lays DRY's breakers out as the words of a BreakerTable (sequence/breakers.h).
#pragma once

#include <map>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw {

// Breakers as tokens. Thousands of heads can have the same tails, so they share one list.
struct Breakers {
  using TailList = std::vector<std::int32_t>;  // indices into `tails`

  std::vector<std::vector<Token>> tails;
  std::vector<TailList> lists;
  std::map<Token, std::int32_t> list_of_head;

  std::int32_t add_tail(std::vector<Token> tail);
  // Throws Error once the lists outgrow the limit on a table.
  std::int32_t add_list(TailList list);

  [[nodiscard]] std::vector<std::int32_t> words() const;

 private:
  std::size_t n_listed_ = 0;
};

}  // namespace tokendraw
