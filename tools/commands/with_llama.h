// What sample, explain, bench and plan need llama.cpp for. llama/with_llama.cpp defines these. A
// build that has no llama.cpp, such as the wheel's, links without_llama.cpp instead.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "options/case_options.h"
#include "options/prompt_options.h"
#include "timing/race.h"

namespace tokendraw::tools {

// Reads the model's file, but not its weights.
std::shared_ptr<const ModelInfo> load_model_info(const ModelChoice& choice);

// One row: what the model predicts after the prompt. Nothing, where there is no prompt.
std::optional<Case> predict(const CaseOptions& inputs, const PromptOptions& options);

// llama.cpp's own samplers on the case. Nothing, where they cannot apply its request.
std::optional<Contender> llama_cpp_contender(const Case& inputs);

// Stands in for Sampler::draw, and narrows each row in a ggml graph on the device first. Every row
// must have the history of `start`. It says on standard error which stages run where.
using DrawBatch = std::function<void(Sampler&, std::span<BatchRow>)>;
DrawBatch ggml_backend(const Sequence& start, const std::string& device);

}  // namespace tokendraw::tools
