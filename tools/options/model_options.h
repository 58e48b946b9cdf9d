#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <string>

#include "model/model_info.h"

namespace tokendraw::tools {

// -m and -hf
struct ModelChoice {
  std::optional<std::string> path;
  std::optional<std::string> name;

  void add_to(CLI::App& command, const std::string& purpose);
  [[nodiscard]] bool given() const { return path || name; }
};

// Gives the command each sampling flag that the user left out and the model's `general.sampling.*`
// has a value for, and says so on standard error. A --request file takes the place of these values,
// as it does of the other defaults.
void start_from_model_settings(CLI::App& command, const ModelInfo& model);

}  // namespace tokendraw::tools
