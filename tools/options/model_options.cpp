#include "options/model_options.h"

#include <thread>

#include "io/file.h"
#include "io/text.h"
#include "model/hub.h"

namespace tokendraw::tools {
namespace {

// Editors add a byte-order mark, carriage returns and a last line feed that nobody typed.
std::string read_prompt(const std::string& path) {
  const std::string bytes = File(path).read_all(16);
  std::string text;
  for (std::size_t i = bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0; i < bytes.size(); ++i) {
    if (bytes.compare(i, 2, "\r\n") != 0) text += bytes[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

}  // namespace

void ModelChoice::add_to(CLI::App& command, const std::string& purpose) {
  CLI::Option* path = command.add_option("-m,--model", path_, purpose)->type_name("FILE.gguf");
  command.add_option("--hf-repo", name_, "The same, from huggingface.co; also -hf")
      ->type_name("OWNER/NAME[:QUANT]")
      ->excludes(path);
}

Model ModelChoice::load(Model::Load load) const {
  return {path_ ? *path_ : fetch_model(name_.value_or(kDefaultModel)), load};
}

void PromptOptions::add_to(CLI::App& command) {
  CLI::Option* text = command.add_option("-p,--prompt", text_, "The prompt");
  command.add_option("-f,--file", path_, "A file that holds the prompt")
      ->type_name("FILE")
      ->excludes(text);
  command.add_flag("--no-chat", plain_, "Continue the prompt, without the chat template");
}

std::vector<Token> PromptOptions::tokens(const Model& model) const {
  std::vector<Token> tokens =
      model.prompt_tokens(path_ ? read_prompt(*path_) : text_.value_or(""), !plain_);
  const std::int32_t longest = llama_model_n_ctx_train(model.get());
  if (std::ssize(tokens) >= longest) {
    throw Error(format("the prompt has %zu tokens, and the model's context holds %d", tokens.size(),
                       longest));
  }
  return tokens;
}

std::int32_t default_model_threads() {
  const auto threads = static_cast<std::int32_t>(std::thread::hardware_concurrency());
  return threads <= 4 ? std::max(threads, 1) : threads / 2;
}

}  // namespace tokendraw::tools
