#include "model/hub.h"

#include <spawn.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <vector>

#include "io/signals.h"
#include "tokendraw/types.h"

extern char** environ;

namespace tokendraw::tools {
namespace {

// A signal that would end this program ends the child first, so that none is left running.
int run(std::vector<std::string> command) {
  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  pid_t child = 0;
  if (const int error =
          posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ)) {
    throw Error("cannot run " + command[0] + " to get the model: " + std::strerror(error));
  }
  int status = 0;
  pid_t ended = 0;
  hold_signals();
  while ((ended = waitpid(child, &status, 0)) == -1 && errno == EINTR) kill(child, held_signal());
  release_signals();
  return ended == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

}  // namespace

std::string cache_folder() {
  const char* chosen = std::getenv("TOKENDRAW_CACHE");
  return chosen != nullptr && *chosen != '\0' ? chosen : TOKENDRAW_CACHE_DIR;
}

std::string fetch_model(const std::string& name) {
  std::string path = cache_folder() + "/models/";
  for (const char letter : name) path += letter == '/' ? "--" : std::string(1, letter);
  path += ".gguf";
  if (std::filesystem::exists(path)) return path;

  setenv("TOKENDRAW_CACHE", cache_folder().c_str(), 1);
  const int status = run({TOKENDRAW_INTERPRETER, TOKENDRAW_FETCH_SCRIPT, "--", name});
  if (status == 2) std::exit(2);  // the script has printed the cause
  if (status != 0) throw Error("cannot get the model " + name);
  return path;
}

}  // namespace tokendraw::tools
