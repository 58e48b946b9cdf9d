// A command is one file in this folder, one line here and one row of the table in main.cpp.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>

namespace tokendraw::tools {

inline constexpr int kExitOk = 0;
inline constexpr int kExitFailed = 1;  // a row failed, or an audit found a difference
inline constexpr int kExitBadInput = 2;

// Runs once the options are parsed, and returns the exit status. An exception becomes one line on
// standard error and kExitBadInput.
using Run = std::function<int()>;

// Each adds its options to its own subcommand.
Run define_generate(CLI::App& command);
Run define_sample(CLI::App& command);
Run define_explain(CLI::App& command);
Run define_detect(CLI::App& command);
Run define_bench(CLI::App& command);
Run define_plan(CLI::App& command);
Run define_exec(CLI::App& command);
Run define_audit(CLI::App& command);

}  // namespace tokendraw::tools
