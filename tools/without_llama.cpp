// Takes the place of the folder llama/ in a build that has no llama.cpp.
#include "commands/commands.h"
#include "commands/with_llama.h"

namespace tokendraw::tools {
namespace {

[[noreturn]] void refuse(const std::string& what) {
  throw Error(what + " needs llama.cpp, which this build lacks; `make` in the source has it");
}

Run define_refusal(CLI::App& command) {
  command.description(command.get_description() + " (not in this build)");
  command.allow_extras();
  return [&command]() -> int { refuse(command.get_name()); };
}

}  // namespace

Run define_generate(CLI::App& command) { return define_refusal(command); }
Run define_audit(CLI::App& command) { return define_refusal(command); }

std::shared_ptr<const ModelInfo> load_model_info(const ModelChoice& /*choice*/) {
  refuse("reading a model");
}

std::optional<Case> predict(const CaseOptions& /*inputs*/, const PromptOptions& /*options*/) {
  refuse("explain without a file of logits");
}

std::optional<Contender> llama_cpp_contender(const Case& /*inputs*/) { return std::nullopt; }

DrawBatch ggml_backend(const Sequence& /*start*/, const std::string& /*device*/) {
  refuse("--backend ggml");
}

}  // namespace tokendraw::tools
