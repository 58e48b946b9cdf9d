#pragma once

#include <CLI/CLI.hpp>

#include "options/unused.h"
#include "tokendraw/sampler.h"
#include "tokendraw/speculate.h"

namespace tokendraw::tools {

inline constexpr std::int32_t kMostThreads = 1024;

// --simd
void add_simd_option(CLI::App& command, SamplerOptions& options);
// --simd, --backend and --threads. With `ggml`, that is a back end too, and choosing it sets this.
void add_engine_options(CLI::App& command, SamplerOptions& options, bool* ggml = nullptr);

// --head-risk
void add_risk_option(CLI::App& command, std::optional<double>& risk);

// --verify
CLI::Option* add_verification_option(CLI::App& command, Verification& verification);

// Lists those of these options that the chosen back end does not use.
void list_unused(const SamplerOptions& options, Unused& unused);

}  // namespace tokendraw::tools
