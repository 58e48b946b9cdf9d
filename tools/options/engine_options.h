#pragma once

#include <CLI/CLI.hpp>

#include "tokendraw/sampler.h"

namespace tokendraw::tools {

inline constexpr std::int32_t kMostThreads = 1024;

// --simd
void add_simd_option(CLI::App& command, SamplerOptions& options);
// --simd, --backend and --threads. With `ggml`, that is a back end too, and choosing it sets this.
void add_engine_options(CLI::App& command, SamplerOptions& options, bool* ggml = nullptr);

}  // namespace tokendraw::tools
