#pragma once

#include <CLI/CLI.hpp>
#include <optional>

#include "model/model.h"
#include "tokendraw/head.h"

namespace tokendraw::tools {

// --head, --no-head and --head-risk
class HeadChoice {
 public:
  void add_to(CLI::App& command);

  // The model's head, if it was asked for or would make this request's tokens come sooner.
  // Throws Error where one was asked for and cannot be made.
  [[nodiscard]] std::optional<Head> head_for(const Model& model, const Request& request,
                                             HeadOptions options) const;

 private:
  std::optional<bool> is_on_;
  std::optional<double> risk_;
};

}  // namespace tokendraw::tools
