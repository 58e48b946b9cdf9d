#include "llama/start.h"

#include <thread>

#include "io/text.h"
#include "model/hub.h"

namespace tokendraw::tools {

std::optional<std::string> request_file(const CLI::App& command) {
  const CLI::Option& option = *command.get_option("--request");
  return option.empty() ? std::nullopt : std::optional(option.results().back());
}

std::string model_file(const ModelChoice& choice) {
  return choice.path ? *choice.path : fetch_model(choice.name.value_or(kDefaultModel));
}

Start make_start(CLI::App& command, const ModelChoice& choice, const RequestOptions& settings,
                 const Prompt& prompt) {
  const PromptOptions& options = prompt.options();
  const auto model =
      std::make_shared<const Model>(model_file(choice), Model::Load::weights, options.gpu_layers);
  start_from_model_settings(command, *model);
  Start start{model, settings.request(model->vocabulary().size(), &model->vocabulary()),
              prompt.tokens(*model)};
  start.unused = settings.unused(start.request);
  prompt.correct(start.unused, *model);
  if (options.gpu_layers.value_or(0) != 0 && !llama_supports_gpu_offload()) {
    start.unused.push_back({"--gpu-layers", "llama.cpp finds no GPU that it was built for"});
  }

  std::int32_t context = llama_model_n_ctx_train(model->get());
  if (options.context > context) {
    start.unused.push_back({"--ctx-size", format("the model's own context holds %d", context)});
  } else if (options.context > 0) {
    context = options.context;
  }
  if (std::ssize(start.prompt) >= context) {
    throw Error(format("the prompt has %zu tokens, and the context holds %d", start.prompt.size(),
                       context));
  }
  start.room = context - static_cast<std::int32_t>(start.prompt.size());
  return start;
}

std::int32_t default_model_threads() {
  const auto threads = static_cast<std::int32_t>(std::thread::hardware_concurrency());
  return threads <= 4 ? std::max(threads, 1) : threads / 2;
}

}  // namespace tokendraw::tools
