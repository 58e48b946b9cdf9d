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

constexpr const char* kDropin = "libtokendraw-dropin.so";

void prepend(const char* variable, const std::string& entry) {
  const char* old = std::getenv(variable);
  setenv(variable, (old == nullptr || *old == '\0' ? entry : entry + ":" + old).c_str(), 1);
}

// An installation keeps the drop-in in lib/tokendraw, and a build folder in lib.
fs::path find_dropin() {
  const fs::path lib = fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib";
  for (const fs::path& folder : {lib / "tokendraw", lib}) {
    if (fs::exists(folder / kDropin)) return folder / kDropin;
  }
  throw Error(std::string("exec: ") + kDropin + " is in neither " + (lib / "tokendraw").string() +
              " nor " + lib.string());
}

void preload_dropin() {
#ifndef __linux__
  throw Error("exec: the drop-in is for Linux only");
#endif
  const fs::path library = find_dropin();
  const fs::path folder = library.parent_path();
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
