#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "tokendraw/settings.h"
#include "tokendraw/vocabulary.h"

namespace tokendraw {

// Settings that are checked and put in order for one vocabulary size. It never changes, copies
// are cheap, and any number of sequences and threads may share it.
class TOKENDRAW_API Request {
 public:
  // Tokens from n_vocab on are padding. Throws Error, naming the field at fault.
  Request(Settings settings, std::int32_t n_vocab, const Vocabulary* vocabulary = nullptr);

  static Request from_json(std::string_view json, std::int32_t n_vocab,
                           const Vocabulary* vocabulary = nullptr);

  [[nodiscard]] const Settings& settings() const;
  [[nodiscard]] std::int32_t n_vocab() const;
  // The stages that are on, in the order that they run.
  [[nodiscard]] std::span<const Stage> stages() const;

  struct Impl;
  [[nodiscard]] const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

}  // namespace tokendraw
