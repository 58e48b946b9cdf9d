#include "commands/with_llama.h"

#include <algorithm>
#include <iostream>

#include "llama/ggml_sampler.h"
#include "llama/start.h"
#include "timing/llama_cpp.h"

namespace tokendraw::tools {

std::shared_ptr<const ModelInfo> load_model_info(const ModelChoice& choice) {
  return std::make_shared<const Model>(model_file(choice), Model::Load::vocabulary);
}

std::optional<Case> predict(const CaseOptions& inputs, const PromptOptions& options) {
  const Prompt prompt(options, request_file(*inputs.command));
  if (prompt.empty()) return std::nullopt;
  Start start = make_start(*inputs.command, inputs.model, inputs.request, prompt);
  if (!prompt.stops().empty()) {
    start.unused.push_back({options.stops.empty() ? "stop" : "--stop", "explain draws one token"});
  }
  Case result{start.model, Rows(1, start.request.n_vocab()),
              History{.prompt = start.prompt}.start(start.request), std::move(start.unused)};
  Context context(*start.model, result.start.capacity(), default_model_threads());
  std::ranges::copy(context.read(start.prompt), result.rows.data<float>());
  return result;
}

std::optional<Contender> llama_cpp_contender(const Case& inputs) {
  const auto* model = dynamic_cast<const Model*>(inputs.model.get());
  auto made = LlamaCppChain::make(inputs.request(), inputs.start.capacity(),
                                  model != nullptr ? model->vocab() : nullptr);
  if (!made) return std::nullopt;
  const auto chain = std::make_shared<LlamaCppChain>(std::move(*made));
  const auto wide = std::make_shared<const Rows>(inputs.rows.to_f32());
  return Contender{
      .step = [=](std::size_t row) { chain->accept(chain->draw(wide->data<float>(row))); },
      .before_step = [chain, &inputs] { chain->restart(inputs.start.history()); },
      .rows = wide.get()};
}

DrawBatch ggml_backend(const Sequence& start, const std::string& device) {
  llama::log_only_problems();
  const auto graph = std::make_shared<GgmlSampler>(start, device);
  std::cerr << graph->describe() << '\n';
  return [graph](Sampler& host, std::span<BatchRow> rows) { graph->draw(host, rows); };
}

}  // namespace tokendraw::tools
