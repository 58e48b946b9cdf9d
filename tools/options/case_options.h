// What sample, explain and bench read: logits, a request, a history and perhaps a vocabulary.
#pragma once

#include <CLI/CLI.hpp>
#include <memory>
#include <optional>
#include <string>

#include "io/history.h"
#include "io/rows.h"
#include "options/model_options.h"
#include "options/request_options.h"

namespace tokendraw::tools {

struct Case {
  std::shared_ptr<const ModelInfo> model;  // may be null
  Rows rows;
  Sequence start;  // every row starts from a copy, so all share its seed
  Unused unused;

  [[nodiscard]] const Request& request() const { return start.request(); }
};

struct CaseOptions {
  std::optional<std::string> logits;
  std::optional<std::string> history;
  std::optional<std::int32_t> n_vocab;
  RequestOptions request;
  ModelChoice model;
  CLI::App* command = nullptr;

  // Unless `required`, the logits and the request may be left out.
  void add_to(CLI::App& subcommand, bool required = true);
  [[nodiscard]] Case load(bool reports_logprobs = false) const;
};

}  // namespace tokendraw::tools
