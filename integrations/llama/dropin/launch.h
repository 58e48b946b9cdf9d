// What `tokendraw exec` and the library that it preloads agree on.
#pragma once

#include "tokendraw/vocabulary.h"

namespace tokendraw::dropin {

// Set for the program that the command starts, and removed before that program starts any other.
inline constexpr const char* kFirstProgramVariable = "TOKENDRAW_EXEC";

// The JSON of `--request`. It is inherited, for a server that a wrapper script or a router starts.
inline constexpr const char* kRequestVariable = "TOKENDRAW_EXEC_REQUEST";
// The text of a preset, which replaces the server's own sampling defaults. The variable above then
// holds its dialect, and the few of its settings that the server applies itself.
inline constexpr const char* kPresetVariable = "TOKENDRAW_EXEC_PRESET";

// Set by `--head`, to the risk that each step may take. It is inherited too.
inline constexpr const char* kHeadVariable = "TOKENDRAW_EXEC_HEAD";

// For checking the names and forms of settings where there is no model. Any text is one token.
inline Vocabulary placeholder_vocabulary() {
  return {{""}, [](std::string_view /*text*/) { return std::vector<Token>{0}; }};
}

}  // namespace tokendraw::dropin
