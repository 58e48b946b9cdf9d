#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <string>

#include "model/model.h"

namespace tokendraw::tools {

// -m and -hf
class ModelChoice {
 public:
  void add_to(CLI::App& command, const std::string& purpose);

  [[nodiscard]] bool given() const { return path_ || name_; }
  // With neither option, the default model.
  [[nodiscard]] Model load(Model::Load load) const;

 private:
  std::optional<std::string> path_;
  std::optional<std::string> name_;
};

// -p, -f and --no-chat
class PromptOptions {
 public:
  void add_to(CLI::App& command);

  [[nodiscard]] bool given() const { return text_ || path_; }
  [[nodiscard]] bool plain() const { return plain_; }
  // Refuses a prompt that is longer than the model's context.
  [[nodiscard]] std::vector<Token> tokens(const Model& model) const;

 private:
  std::optional<std::string> text_;
  std::optional<std::string> path_;
  bool plain_ = false;
};

// Threads to run a model on, as llama.cpp picks them where it cannot count physical cores.
std::int32_t default_model_threads();

}  // namespace tokendraw::tools
