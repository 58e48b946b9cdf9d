#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "commands/commands.h"
#include "dropin/launch.h"
#include "io/file.h"
#include "io/text.h"
#include "tokendraw/settings.h"

namespace tokendraw::tools {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDropin = "libtokendraw-dropin.so";
// Linux limits one environment variable to 128 KiB.
constexpr std::size_t kLongestDefaults = 120 << 10;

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

// Ranges and token ids are checked later, by the server, once it has a vocabulary.
void hand_on_defaults(const std::string& path) {
  const std::string text = File(path).read_all(1);
  const Vocabulary vocabulary = dropin::placeholder_vocabulary();
  const Settings settings = blaming(path, [&] { return parse_settings(text, &vocabulary); });
  for (const std::string& field : settings.passed_over) {
    std::cerr << "tokendraw: " << escaped(path) << ": " << escaped(field)
              << " is no sampling setting, so it sets no default\n";
  }
  if (text.size() > kLongestDefaults) throw Error(path + ": defaults may take at most 120 KiB");
  setenv(dropin::kRequestVariable, text.c_str(), 1);
}

int run(std::vector<std::string> words, const std::optional<std::string>& request) {
  if (!words.empty() && words.front() == "--") words.erase(words.begin());
  if (words.empty()) throw Error("exec: name a program, as in: tokendraw exec -- llama-server ...");
  if (request) hand_on_defaults(*request);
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
  command.usage("tokendraw exec [--request FILE] -- PROGRAM [ARGUMENTS]");
  const auto request = std::make_shared<std::optional<std::string>>();
  command
      .add_option("--request", *request, "JSON settings that llama-server's requests start from")
      ->type_name("FILE");
  command.prefix_command();
  return [&command, request] { return run(command.remaining(), *request); };
}

}  // namespace tokendraw::tools
