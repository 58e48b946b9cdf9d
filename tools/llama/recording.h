// What `generate` saves: --save-logits and --save-history.
#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <span>
#include <string>

#include "io/history.h"
#include "io/npy.h"

namespace tokendraw::tools {

struct SaveOptions {
  std::optional<std::string> logits;
  std::optional<std::string> history;

  void add_to(CLI::App& command);
  // Refuses a path that cannot be written, without creating or emptying any file.
  void check() const;
};

// Keeps the two files in step: the history has a token for each row but one that failed.
class Recording {
 public:
  Recording(SaveOptions paths, const Sequence& start);

  [[nodiscard]] bool saves_logits() const { return paths_.logits.has_value(); }
  // The token is kNoToken for a row that failed.
  void add(std::span<const float> row, Token token);
  // Writes the history. The logits are written as they come.
  void finish() const;

 private:
  SaveOptions paths_;
  Sequence text_;
  std::optional<NpyWriter> logits_;
};

}  // namespace tokendraw::tools
