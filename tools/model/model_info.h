#pragma once

#include <optional>
#include <string>

#include "tokendraw/vocabulary.h"

namespace tokendraw::tools {

// What a model's file tells without running it. Code that uses only this needs no llama.cpp.
class ModelInfo {
 public:
  virtual ~ModelInfo() = default;

  [[nodiscard]] virtual const Vocabulary& vocabulary() const = 0;
  // The bytes that a token adds to the text. A control token adds none, unless `special`.
  [[nodiscard]] virtual std::string piece(Token token, bool special = false) const = 0;
  // The value of a GGUF key, as text.
  [[nodiscard]] virtual std::optional<std::string> metadata(const std::string& key) const = 0;
};

}  // namespace tokendraw::tools
