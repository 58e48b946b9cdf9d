#include "model/hub.h"

#include <spawn.h>
#include <sys/wait.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#include <cerrno>
#include <climits>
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

namespace fs = std::filesystem;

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

std::string variable(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

fs::path executable() {
#ifdef __APPLE__
  char path[PATH_MAX];
  std::uint32_t size = sizeof(path);
  _NSGetExecutablePath(path, &size);
  return fs::canonical(path);
#else
  return fs::read_symlink("/proc/self/exe");
#endif
}

struct Places {
  std::string script;
  std::string python;
  std::string cache;
};

// An installed command is known by the script that was installed with it, and uses nothing of the
// checkout that it was built in.
Places default_places() {
  const fs::path installed = executable().parent_path() / TOKENDRAW_INSTALLED_SCRIPT;
  if (!fs::exists(installed)) {
    return {TOKENDRAW_FETCH_SCRIPT, TOKENDRAW_INTERPRETER, TOKENDRAW_CACHE_DIR};
  }
  const std::string caches = variable("XDG_CACHE_HOME", variable("HOME", ".") + "/.cache");
  return {installed, "python3", caches + "/tokendraw"};
}

}  // namespace

std::string cache_folder() { return variable("TOKENDRAW_CACHE", default_places().cache); }

std::string fetch_model(const std::string& name) {
  std::string path = cache_folder() + "/models/";
  for (const char letter : name) path += letter == '/' ? "--" : std::string(1, letter);
  path += ".gguf";
  if (fs::exists(path)) return path;

  setenv("TOKENDRAW_CACHE", cache_folder().c_str(), 1);
  const Places places = default_places();
  const int status = run({variable("TOKENDRAW_PYTHON", places.python), places.script, "--", name});
  if (status == 2) std::exit(2);  // the script has printed the cause
  if (status != 0) throw Error("cannot get the model " + name);
  return path;
}

}  // namespace tokendraw::tools
