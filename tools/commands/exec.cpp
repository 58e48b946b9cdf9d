#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "commands/commands.h"
#include "dropin/launch.h"
#include "io/file.h"
#include "io/text.h"
#include "options/engine_options.h"
#include "tokendraw/schema.h"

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

// A preset gives every setting, in its front end's order and units.
bool is_preset(std::string_view text, const Settings& settings) {
  const bool is_yaml = text[text.find_first_not_of("\xEF\xBB\xBF \t\r\n")] != '{';
  return is_yaml || settings.dialect != Dialect::llama_cpp;
}

// What the server has to know of a preset.
std::string summary_of(const Settings& settings) {
  nlohmann::json fields{{"dialect", name_of(settings.dialect)}};
  if (settings.seed) fields["seed"] = *settings.seed;
  if (settings.n_probs) fields["n_probs"] = *settings.n_probs;
  if (settings.post_sampling_probs) fields["post_sampling_probs"] = true;
  return fields.dump();
}

// Ranges and token ids are checked later, by the server, once it has a vocabulary.
void hand_on_defaults(const std::string& path, const std::optional<std::string>& dialect) {
  const std::string text = File(path).read_all(1);
  const Vocabulary vocabulary = dropin::placeholder_vocabulary();
  const std::string overrides = dialect ? nlohmann::json{{"dialect", *dialect}}.dump() : "";
  const Settings settings =
      blaming(path, [&] { return parse_settings(text, &vocabulary, {.overrides = overrides}); });
  for (const std::string& field : settings.passed_over) {
    std::cerr << "tokendraw: " << escaped(path) << ": " << escaped(field)
              << " is no sampling setting, so it sets no default\n";
  }
  if (text.size() > kLongestDefaults) throw Error(path + ": defaults may take at most 120 KiB");
  const bool as_preset = dialect || is_preset(text, settings);
  setenv(dropin::kRequestVariable, (as_preset ? summary_of(settings) : text).c_str(), 1);
  setenv(dropin::kPresetVariable, as_preset ? text.c_str() : "", 1);
}

struct Defaults {
  std::optional<std::string> path;
  std::optional<std::string> dialect;
  bool uses_head = false;
  std::optional<double> risk;
};

int run(std::vector<std::string> words, const Defaults& defaults) {
  if (!words.empty() && words.front() == "--") words.erase(words.begin());
  if (words.empty()) throw Error("exec: name a program, as in: tokendraw exec -- llama-server ...");
  if (defaults.path) hand_on_defaults(*defaults.path, defaults.dialect);
  if (defaults.uses_head || defaults.risk)
    setenv(dropin::kHeadVariable, format("%a", defaults.risk.value_or(0)).c_str(), 1);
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
  command.usage("tokendraw exec [--request FILE [--dialect NAME]] [--head] -- PROGRAM [ARGUMENTS]");
  const auto defaults = std::make_shared<Defaults>();
  CLI::Option* file = command.add_option(
      "--request", defaults->path, "Settings or a preset that llama-server's requests start from");
  command.add_option("--dialect", defaults->dialect, "Reads the file as a preset in this dialect")
      ->type_name("NAME")
      ->needs(file->type_name("FILE"));
  command.add_flag("--head", defaults->uses_head,
                   "Draws from the hidden state, and computes few logits");
  add_risk_option(command, defaults->risk);
  command.prefix_command();
  return [&command, defaults] { return run(command.remaining(), *defaults); };
}

}  // namespace tokendraw::tools
