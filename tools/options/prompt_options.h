// What generate and explain give a model to read, and where the model runs.
#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <string>
#include <vector>

#include "options/unused.h"

namespace tokendraw::tools {

struct PromptOptions {
  std::optional<std::string> text;
  std::optional<std::string> text_file;
  std::optional<std::string> system;
  std::optional<std::string> messages_file;
  std::vector<std::string> stops;
  bool plain = false;
  std::int32_t context = 0;                // 0: the model's own
  std::optional<std::int32_t> gpu_layers;  // -1: all

  void add_to(CLI::App& command);

  // Whether an option names a prompt. A pipe or a request may hold one too.
  [[nodiscard]] bool given() const { return text || text_file || messages_file; }
  // Lists the options that were given, for a run that has no prompt.
  void list_as_unused(Unused& unused) const;
};

}  // namespace tokendraw::tools
