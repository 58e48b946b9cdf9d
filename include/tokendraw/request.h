#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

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
                           const Vocabulary* vocabulary = nullptr,
                           const ParseOptions& options = {});

  [[nodiscard]] const Settings& settings() const;
  [[nodiscard]] std::int32_t n_vocab() const;
  // The stages that are on, in the order that they run.
  [[nodiscard]] std::span<const Stage> stages() const;

  // What takes over once the thinking ends. Null without that setting.
  [[nodiscard]] const Request* post_thinking() const;

  struct Inactive {
    std::string_view setting;
    std::string reason;
  };
  // The settings that differ from their defaults and yet do nothing, because of another setting.
  [[nodiscard]] std::vector<Inactive> inactive() const;
  // The fields of its JSON that are left to the caller, such as `max_tokens`.
  [[nodiscard]] std::span<const std::string> passed_over() const;

  struct Impl;
  explicit Request(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  [[nodiscard]] const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

}  // namespace tokendraw
