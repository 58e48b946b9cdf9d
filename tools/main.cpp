#include <fcntl.h>
#include <unistd.h>

#include <iostream>
#include <map>
#include <new>
#include <set>
#include <span>
#include <vector>

#include "commands/commands.h"
#include "io/text.h"

namespace tokendraw::tools {
namespace {

struct Command {
  const char* name;
  const char* summary;
  Run (*define)(CLI::App&);
};

constexpr Command kCommands[] = {
    {"generate", "Stream text from a model", define_generate},
    {"sample", "Draw a token from each row of saved logits", define_sample},
    {"explain", "Show what each stage keeps and removes", define_explain},
    {"detect", "Test a text for a watermark", define_detect},
    {"bench", "Time a request on saved logits, beside llama.cpp", define_bench},
    {"plan", "Print the memory that a sampler needs", define_plan},
    {"exec", "Run a llama.cpp program with its samplers served by tokendraw", define_exec},
    {"audit", "Compare what samplers keep on the host and in a ggml graph", define_audit},
};

// llama.cpp's -hf, -ngl and the like would read as -h and -n with more letters after them.
void spell_out_long_options(std::span<const char*> arguments) {
  const std::map<std::string_view, const char*> long_names{{"-hf", "--hf-repo"},
                                                           {"-ngl", "--gpu-layers"},
                                                           {"-no-cnv", "--no-chat"},
                                                           {"-sys", "--system-prompt"}};
  const std::set<std::string_view> take_any_text{
      "-p", "--prompt", "--system",         "--system-prompt",
      "-r", "--stop",   "--reverse-prompt", "--watermark-key"};
  for (std::size_t i = 1; i < arguments.size(); ++i) {
    const std::string_view argument = arguments[i];
    if (argument == "--" || (i == 1 && argument == "exec")) return;
    if (long_names.contains(argument)) arguments[i] = long_names.at(argument);
    if (take_any_text.contains(arguments[i])) ++i;
  }
}

// A file that is opened while a standard stream is closed gets its descriptor, and then all that is
// written to the stream. Standard input and output are filled the wrong way round, so that using
// them still fails.
void fill_closed_streams() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) != -1) continue;
    if (open("/dev/null", descriptor == STDOUT_FILENO ? O_RDONLY : O_WRONLY) != descriptor) {
      throw std::runtime_error("a standard stream is closed, and /dev/null cannot replace it");
    }
  }
}

int run(int argc, char** argv) {
  fill_closed_streams();
  CLI::App app("Exact, fast token sampling for language models.", "tokendraw");
  app.set_version_flag("--version", "tokendraw " TOKENDRAW_VERSION);
  app.require_subcommand(0, 1);
  std::map<const CLI::App*, Run> runs;
  for (const Command& command : kCommands) {
    CLI::App* subcommand = app.add_subcommand(command.name, command.summary);
    runs[subcommand] = command.define(*subcommand);
  }
  std::vector<const char*> arguments(argv, argv + argc);
  spell_out_long_options(arguments);
  try {
    app.parse(argc, arguments.data());
  } catch (const CLI::Success& request_for_help) {
    return app.exit(request_for_help);
  }
  if (app.get_subcommands().empty()) throw std::runtime_error("name a command; --help lists them");
  return runs.at(app.get_subcommands().front())();
}

}  // namespace
}  // namespace tokendraw::tools

int main(int argc, char** argv) {
  using namespace tokendraw::tools;
  try {
    const int status = run(argc, argv);
    if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
    return status;
  } catch (const std::bad_alloc&) {
    std::cerr << "tokendraw: out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << "tokendraw: " << escaped(error.what()) << '\n';
  }
  return kExitBadInput;
}
