#include "io/signals.h"

#include <atomic>
#include <csignal>

namespace tokendraw::tools {
namespace {

std::atomic<int> held = 0;

void note(int number) {
  int none = 0;
  held.compare_exchange_strong(none, number);
}

void handle_with(void (*handler)(int)) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;
    action = {};
    action.sa_handler = handler;
    sigaction(number, &action, nullptr);
  }
}

}  // namespace

void hold_signals() { handle_with(note); }

int held_signal() { return held; }

void release_signals() {
  handle_with(SIG_DFL);
  if (held != 0) std::raise(held);
}

}  // namespace tokendraw::tools
