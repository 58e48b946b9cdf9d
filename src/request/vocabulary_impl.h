#pragma once

#include <list>
#include <mutex>

#include "request/text_index.h"
#include "tokendraw/vocabulary.h"

namespace tokendraw {

struct BreakerList {
  std::vector<std::string> strings;
  std::vector<std::vector<Token>> ids;

  bool operator==(const BreakerList&) const = default;
};

using BreakerWords = std::shared_ptr<const std::vector<std::int32_t>>;

// The most recently used breaker tables. Any thread may call it.
class BreakerCache {
 public:
  // Null where there is none.
  BreakerWords find(const BreakerList& breakers);
  // Returns the table to share, which is another thread's if that one came first.
  BreakerWords remember(BreakerList breakers, BreakerWords words);

 private:
  static constexpr std::size_t kMostEntries = 32;
  static constexpr std::size_t kMostBytes = std::size_t{16} << 20;

  BreakerWords promote(const BreakerList& breakers);

  std::mutex mutex_;
  std::list<std::pair<BreakerList, BreakerWords>> newest_first_;
};

struct Vocabulary::Impl {
  explicit Impl(std::vector<std::string> token_texts) : texts(std::move(token_texts)) {}

  const std::vector<std::string> texts;
  TextIndex index{texts};
  Tokenize tokenize;
  std::vector<Token> end_tokens;
  BreakerCache breakers;
};

}  // namespace tokendraw
