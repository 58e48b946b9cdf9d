#pragma once

#include <list>
#include <mutex>

#include "request/text_index.h"
#include "request/text_words.h"
#include "tokendraw/vocabulary.h"

namespace tokendraw {

// What a table was compiled from.
struct TableKey {
  std::vector<std::string> strings;
  std::vector<std::vector<Token>> ids;

  bool operator==(const TableKey&) const = default;
};

// The most recently used tables of one kind. Any thread may call it.
class TableCache {
 public:
  // Null where there is none.
  Words find(const TableKey& key);
  // Returns the table to share, which is another thread's if that one came first.
  Words remember(TableKey key, Words words);

 private:
  static constexpr std::size_t kMostEntries = 32;
  static constexpr std::size_t kMostBytes = std::size_t{16} << 20;

  Words promote(const TableKey& key);

  std::mutex mutex_;
  std::list<std::pair<TableKey, Words>> newest_first_;
};

struct Vocabulary::Impl {
  explicit Impl(std::vector<std::string> token_texts) : texts(std::move(token_texts)) {}

  const std::vector<std::string> texts;
  TextIndex index{texts};
  Tokenize tokenize;
  std::vector<Token> end_tokens;
  TableCache breakers;
  TableCache phrases;
  std::mutex text_mutex;
  Words text_words;  // null until a request reads the text
};

}  // namespace tokendraw
