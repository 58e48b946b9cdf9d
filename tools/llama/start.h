// How generate and explain both begin: a model, its settings, and the prompt's tokens.
#pragma once

#include <memory>
#include <vector>

#include "llama/prompt.h"
#include "options/model_options.h"
#include "options/request_options.h"

namespace tokendraw::tools {

struct Start {
  std::shared_ptr<const Model> model;
  Request request;
  std::vector<Token> prompt;
  std::int32_t room = 0;  // the tokens that may follow the prompt; at least one
  Unused unused;
};

// The file that --request names, if any.
std::optional<std::string> request_file(const CLI::App& command);

// The chosen model's file, downloaded if need be. With no choice, the default model's.
std::string model_file(const ModelChoice& choice);

// Refuses a prompt that fills the context.
Start make_start(CLI::App& command, const ModelChoice& choice, const RequestOptions& settings,
                 const Prompt& prompt);

// Threads to run a model on, as llama.cpp picks them where it cannot count physical cores.
std::int32_t default_model_threads();

}  // namespace tokendraw::tools
