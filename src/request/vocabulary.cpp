#include <algorithm>
#include <utility>

#include "request/vocabulary_impl.h"

namespace tokendraw {
namespace {

void check_token(std::string_view role, Token token, std::int32_t size) {
  if (token >= 0 && token < size) return;
  throw Error(std::string(role) + " " + std::to_string(token) + " is outside the vocabulary of " +
              std::to_string(size) + " tokens");
}

std::size_t bytes_in(const TableKey& key) {
  std::size_t bytes = 0;
  for (const std::string& text : key.strings) bytes += sizeof(std::string) + text.size();
  for (const auto& ids : key.ids) bytes += sizeof(std::vector<Token>) + ids.size() * sizeof(Token);
  return bytes;
}

}  // namespace

Vocabulary::Vocabulary(std::vector<std::string> texts, Tokenize tokenize,
                       std::vector<Token> end_tokens) {
  if (texts.empty() || texts.size() > kMaxVocabulary) {
    throw Error("a vocabulary must have from 1 to " + std::to_string(kMaxVocabulary) +
                " tokens, not " + std::to_string(texts.size()));
  }
  impl_ = std::make_shared<Impl>(std::move(texts));
  impl_->tokenize = std::move(tokenize);
  impl_->end_tokens = std::move(end_tokens);
  for (const Token token : impl_->end_tokens) check_token("end token", token, size());
}

std::int32_t Vocabulary::size() const { return static_cast<std::int32_t>(impl_->texts.size()); }

std::string_view Vocabulary::text(Token token) const {
  check_token("token", token, size());
  return impl_->texts[token];
}

std::vector<Token> Vocabulary::tokenize(std::string_view text) const {
  if (!impl_->tokenize) throw Error("the vocabulary has no tokenize function, which text needs");
  std::vector<Token> tokens = impl_->tokenize(text);
  for (const Token token : tokens) check_token("the tokenizer's token", token, size());
  return tokens;
}

const std::vector<Token>& Vocabulary::end_tokens() const { return impl_->end_tokens; }

Words TableCache::find(const TableKey& key) {
  const std::scoped_lock lock(mutex_);
  return promote(key);
}

Words TableCache::remember(TableKey key, Words words) {
  const std::scoped_lock lock(mutex_);
  if (Words earlier = promote(key)) return earlier;
  newest_first_.emplace_front(std::move(key), words);
  std::size_t count = 0;
  std::size_t bytes = 0;
  newest_first_.remove_if([&](const auto& entry) {
    bytes += bytes_in(entry.first) + entry.second->size() * sizeof(std::int32_t);
    return ++count > kMostEntries || bytes > kMostBytes;
  });
  return words;
}

Words TableCache::promote(const TableKey& key) {
  const auto found =
      std::ranges::find_if(newest_first_, [&](const auto& entry) { return entry.first == key; });
  if (found == newest_first_.end()) return nullptr;
  newest_first_.splice(newest_first_.begin(), newest_first_, found);
  return found->second;
}

}  // namespace tokendraw
