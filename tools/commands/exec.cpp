#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

#include "commands/commands.h"
#include "dropin/launch.h"
#include "tokendraw/types.h"

namespace tokendraw::tools {
namespace {

namespace fs = std::filesystem;

void prepend(const char* variable, const std::string& entry) {
  const char* old = std::getenv(variable);
  setenv(variable, (old == nullptr || *old == '\0' ? entry : entry + ":" + old).c_str(), 1);
}

void preload_dropin() {
#ifndef __linux__
  throw Error("exec: the drop-in is for Linux only");
#endif
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib";
  const fs::path library = folder / "libtokendraw-dropin.so";
  if (!fs::exists(library))
    throw Error("exec: " + library.string() + " is missing: run make build");
  // The loader splits LD_PRELOAD at spaces and colons, and LD_LIBRARY_PATH at colons and
  // semicolons.
  if (folder.string().find_first_of(":;") != std::string::npos) {
    throw Error("exec: the loader cannot use a path with : or ; in it: " + folder.string());
  }
  const bool has_space = folder.string().find(' ') != std::string::npos;
  if (has_space) prepend("LD_LIBRARY_PATH", folder);
  prepend("LD_PRELOAD", has_space ? library.filename() : library);
  setenv(dropin::kFirstProgramVariable, "1", 1);
}

int run(std::vector<std::string> words) {
  if (!words.empty() && words.front() == "--") words.erase(words.begin());
  if (words.empty()) throw Error("exec: name a program, as in: tokendraw exec -- llama-server ...");
  preload_dropin();
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  throw Error("exec: " + words[0] + ": " + std::strerror(errno));
}

}  // namespace

Run define_exec(CLI::App& command) {
  command.usage("tokendraw exec -- PROGRAM [ARGUMENTS]");
  command.prefix_command();
  return [&command] { return run(command.remaining()); };
}

}  // namespace tokendraw::tools
