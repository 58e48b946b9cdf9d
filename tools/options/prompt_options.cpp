#include "options/prompt_options.h"

#include <limits>
#include <map>

namespace tokendraw::tools {

void PromptOptions::add_to(CLI::App& command) {
  constexpr std::int32_t kMost = std::numeric_limits<std::int32_t>::max();
  CLI::Option* prompt = command.add_option("-p,--prompt", text, "The prompt; or pipe it in");
  command.add_option("-f,--file", text_file, "A file that holds the prompt")
      ->type_name("FILE")
      ->excludes(prompt);
  command.add_option("--system-prompt,--system", system, "The system prompt; also -sys");
  command.add_option("--messages", messages_file, "The chat so far, as OpenAI's JSON messages")
      ->type_name("FILE");
  command.add_flag("--no-chat", plain, "Continue the prompt, without the chat template");
  command.add_option("-r,--stop,--reverse-prompt", stops, "End before this text; repeat it")
      ->allow_extra_args(false);
  command.add_option("-c,--ctx-size", context, "The most tokens of prompt and text together")
      ->check(CLI::Range(0, kMost).description(""));
  const std::map<std::string, std::string> words{{"all", "-1"}, {"auto", "-1"}};
  command
      .add_option("--gpu-layers,--n-gpu-layers", gpu_layers,
                  "Layers to run on a GPU; default all; also -ngl")
      ->transform(CLI::Transformer(words).description(""))
      ->check(CLI::Range(-1, kMost).description(""));
}

void PromptOptions::list_as_unused(Unused& unused) const {
  const char* const reason = "there is no prompt";
  if (system) unused.push_back({"--system-prompt", reason});
  if (plain) unused.push_back({"--no-chat", reason});
  if (!stops.empty()) unused.push_back({"--stop", reason});
  if (context > 0) unused.push_back({"--ctx-size", reason});
  if (gpu_layers) unused.push_back({"--gpu-layers", reason});
}

}  // namespace tokendraw::tools
