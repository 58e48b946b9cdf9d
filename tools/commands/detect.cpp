#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "commands/commands.h"
#include "commands/with_llama.h"
#include "io/file.h"
#include "io/text.h"
#include "tokendraw/watermark.h"

namespace tokendraw::tools {
namespace {

constexpr std::size_t kLimitMib = 16;

struct DetectOptions {
  std::optional<std::string> text_path;
  std::optional<std::string> history;
  std::optional<std::string> key;
  std::optional<std::string> request;
  ModelChoice model;
  bool json = false;
};

std::uint64_t key_of(const DetectOptions& options, const Vocabulary* vocabulary) {
  if (options.key) return watermark_key_from(*options.key);
  if (!options.request) throw Error("give the key, with --watermark-key or in a --request");
  const std::string text = File(*options.request).read_all(kLimitMib);
  return blaming(*options.request,
                 [&] { return watermark_key_of(parse_settings(text, vocabulary)); });
}

Detection detection_for(const DetectOptions& options) {
  if (options.history.has_value() == options.text_path.has_value())
    throw Error("give either a file of text or --history");
  const auto model = options.model.given() ? load_model_info(options.model) : nullptr;
  const std::uint64_t key = key_of(options, model ? &model->vocabulary() : nullptr);
  if (options.history) return detect(read_history(*options.history).output, key);
  if (!model) throw Error("text needs the tokenizer of the model that wrote it: give -m or -hf");
  return detect(File(*options.text_path).read_all(kLimitMib), model->vocabulary(), key);
}

int run(const DetectOptions& options) {
  const Detection found = detection_for(options);
  if (options.json) {
    std::cout << nlohmann::ordered_json{{"p_value", found.p_value},
                                        {"log10_p_value", found.log10_p_value},
                                        {"score", found.score},
                                        {"n_scored", found.n_scored}}
              << '\n';
  } else {
    const std::string p_value = found.log10_p_value < -300 ? format("1e%.0f", found.log10_p_value)
                                                           : format("%.3g", found.p_value);
    std::cout << "p-value " << p_value << ", from " << found.n_scored << " scored tokens\n";
  }
  return kExitOk;
}

}  // namespace

Run define_detect(CLI::App& command) {
  const auto options = std::make_shared<DetectOptions>();
  command.add_option("text", options->text_path, "A file of text, or - for standard input")
      ->type_name("FILE");
  command
      .add_option("--history", options->history, R"(Tokens in place of text: {"output": [ids]})")
      ->type_name("FILE");
  CLI::Option* key =
      command.add_option("--watermark-key", options->key, "The key that the text may have")
          ->type_name("KEY");
  command.add_option("--request", options->request, "Settings that hold the key, as JSON or YAML")
      ->type_name("FILE")
      ->excludes(key);
  options->model.add_to(command, "The model whose tokenizer splits the text");
  command.add_flag("--json", options->json, "Print a line of JSON");
  return [options] { return run(*options); };
}

}  // namespace tokendraw::tools
