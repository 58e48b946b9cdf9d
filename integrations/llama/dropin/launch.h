// What `tokendraw exec` and the library that it preloads agree on.
#pragma once

namespace tokendraw::dropin {

// Set for the program that the command starts, and removed before that program starts any other.
inline constexpr const char* kFirstProgramVariable = "TOKENDRAW_EXEC";

}  // namespace tokendraw::dropin
