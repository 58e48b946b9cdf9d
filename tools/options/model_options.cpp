#include "options/model_options.h"

#include <iostream>
#include <utility>

#include "io/text.h"

namespace tokendraw::tools {
namespace {

struct ModelSetting {
  const char* key;
  const char* flag;
  bool yields_to_mirostat = false;
};

// The keys that llama.cpp's tools obey; its function that reads them is private. Mirostat comes
// first, since it decides whether the cuts apply.
constexpr ModelSetting kModelSettings[] = {
    {"mirostat", "--mirostat"},
    {"mirostat_tau", "--mirostat-ent"},
    {"mirostat_eta", "--mirostat-lr"},
    {"sequence", "--samplers"},
    {"top_k", "--top-k", true},
    {"top_p", "--top-p", true},
    {"min_p", "--min-p", true},
    {"xtc_probability", "--xtc-probability"},
    {"xtc_threshold", "--xtc-threshold"},
    {"temp", "--temp"},
    {"penalty_last_n", "--repeat-last-n"},
    {"penalty_repeat", "--repeat-penalty"},
};

// llama.cpp writes 0.6 as 0.600000.
std::string without_trailing_zeros(std::string value) {
  if (value.find('.') == std::string::npos) return value;
  value.erase(value.find_last_not_of('0') + 1);
  if (value.ends_with('.')) value.pop_back();
  return value;
}

}  // namespace

void ModelChoice::add_to(CLI::App& command, const std::string& purpose) {
  CLI::Option* file = command.add_option("-m,--model", path, purpose)->type_name("FILE.gguf");
  command.add_option("--hf-repo", name, "The same, from huggingface.co; also -hf")
      ->type_name("OWNER/NAME[:QUANT]")
      ->excludes(file);
}

void start_from_model_settings(CLI::App& command, const ModelInfo& model) {
  if (command.count("--request") > 0) return;
  const CLI::Option& mirostat = *command.get_option("--mirostat");
  std::string taken;
  for (const auto& [key, flag, yields_to_mirostat] : kModelSettings) {
    const std::optional<std::string> stored =
        model.metadata(std::string("general.sampling.") + key);
    if (!stored || command.count(flag) > 0) continue;
    if (yields_to_mirostat && !mirostat.empty() && mirostat.results().back() != "0") continue;
    const std::string value = without_trailing_zeros(*stored);
    command.get_option(flag)->add_result(value)->run_callback();
    taken.append(" ").append(flag).append(" ").append(escaped(value));
  }
  if (!taken.empty()) std::cerr << "The model sets" << taken << '\n';
}

}  // namespace tokendraw::tools
