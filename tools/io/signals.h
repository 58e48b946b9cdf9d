#pragma once

namespace tokendraw::tools {

// From now on SIGINT, SIGTERM, SIGHUP and SIGPIPE are only noted, and interrupt a call that waits.
// One that the program was started to ignore, as under nohup, stays ignored.
void hold_signals();

// The first signal that came since then, or 0.
int held_signal();

// Stops holding them. If one came, it now ends the program, so that a shell sees why it ended.
void release_signals();

}  // namespace tokendraw::tools
