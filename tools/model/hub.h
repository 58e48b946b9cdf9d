#pragma once

#include <string>

namespace tokendraw::tools {

inline constexpr const char* kDefaultModel = "HuggingFaceTB/SmolLM2-135M-Instruct";

// Where models and the benchmarks' inputs are kept: $TOKENDRAW_CACHE, or else .cache in the
// checkout, or the user's cache folder once the command is installed.
std::string cache_folder();

// The GGUF file of a model on huggingface.co, named OWNER/NAME[:QUANT]. The first use downloads it.
std::string fetch_model(const std::string& name);

}  // namespace tokendraw::tools
