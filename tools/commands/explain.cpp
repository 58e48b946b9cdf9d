#include <algorithm>
#include <iostream>
#include <memory>

#include "commands/commands.h"
#include "commands/explain_report.h"
#include "options/case_options.h"
#include "options/engine_options.h"

namespace tokendraw::tools {
namespace {

struct ExplainOptions {
  CaseOptions inputs;
  PromptOptions prompt;
  SamplerOptions engine;
  std::optional<std::int32_t> row;
  std::int32_t top = 6;
  bool json = false;
};

// One row: what the model predicts after the prompt.
Case run_model(const ExplainOptions& options) {
  Model model = options.inputs.model.load(Model::Load::weights);
  const std::int32_t n_vocab = model.vocabulary().size();
  const History history{.prompt = options.prompt.tokens(model)};
  Sequence start = history.start(options.inputs.request.request(n_vocab, &model.vocabulary()));
  Rows rows(1, n_vocab);
  Context context(model, start.capacity(), default_model_threads());
  std::ranges::copy(context.read(history.prompt), rows.data<float>());
  return {std::move(model), std::move(rows), std::move(start)};
}

Case load(const ExplainOptions& options) {
  const CaseOptions& inputs = options.inputs;
  if (inputs.logits.has_value() == options.prompt.given()) {
    throw Error("give either a file of logits or a prompt (-p)");
  }
  if (inputs.logits) return inputs.load();
  if (inputs.history || inputs.n_vocab)
    throw Error("--history and --n-vocab need a file of logits");
  return run_model(options);
}

// Compares what a stage was given with what it left, both in rank order.
void compare(const std::vector<Candidate>& before, const std::vector<Candidate>& after,
             std::size_t n_vocab, std::size_t top, StageReport& report) {
  std::vector<float> was(n_vocab);
  std::vector<bool> survives(n_vocab);
  for (const Candidate& token : before) was[token.id] = token.probability;
  for (const Candidate& token : after) {
    survives[token.id] = true;
    if (report.top.size() < top) report.top.push_back({token.id, was[token.id], token.probability});
  }
  for (const Candidate& token : before) {
    if (survives[token.id]) continue;
    ++report.n_removed;
    report.removed_mass += token.probability;
    if (report.removed.size() < (top + 1) / 2)
      report.removed.push_back({token.id, token.probability});
  }
  report.n_kept = after.size();
}

// Runs ever longer prefixes of the chain. Each tosses the same coins as the whole chain does.
Explanation explain_row(Sampler& sampler, Case& inputs, std::size_t row, std::size_t top) {
  const std::span<const Stage> stages = inputs.request().stages();
  const std::size_t n_vocab = inputs.request().n_vocab();
  Explanation explanation{.row = row, .seed = inputs.start.seed()};
  std::vector<Candidate> before;
  for (std::int32_t count = 0; count <= std::ssize(stages); ++count) {
    std::vector<Candidate> after(n_vocab);
    const Draw draw =
        sampler.draw(inputs.start, inputs.rows[row], {.last_stage = count, .kept = after});
    after.resize(draw.status == Status::ok ? draw.n_kept : 0);

    StageReport& report = explanation.stages.emplace_back();
    report.name = count == 0 ? "logits" : name_of(stages[count - 1]);
    report.status = draw.status;
    compare(before.empty() ? after : before, after, n_vocab, top, report);
    explanation.draw = draw;
    before = std::move(after);
  }
  return explanation;
}

int explain(const ExplainOptions& options) {
  Case inputs = load(options);
  const Model* model = inputs.model ? &*inputs.model : nullptr;
  const std::size_t first = options.row.value_or(0);
  const std::size_t end = options.row ? first + 1 : inputs.rows.count();
  if (end > inputs.rows.count()) {
    throw Error("--row: the last row is " + std::to_string(inputs.rows.count() - 1));
  }
  Sampler sampler(inputs.request().n_vocab(), options.engine);
  Unused unused = options.inputs.request.unused(inputs.request());
  list_unused(options.engine, unused);
  if (options.engine.backend == Backend::cpu && options.engine.threads > 1) {
    unused.push_back({"--threads", "explain takes one row at a time"});
  }
  if (options.inputs.logits && options.prompt.plain()) {
    unused.push_back({"--no-chat", "there is no prompt"});
  }
  warn_of(unused);
  int status = kExitOk;
  for (std::size_t row = first; row < end; ++row) {
    const Explanation explanation = explain_row(sampler, inputs, row, options.top);
    std::cout << (options.json ? with_unused(as_json(explanation), unused)
                               : as_chart(explanation, model));
    if (explanation.draw.status != Status::ok) status = kExitFailed;
  }
  return status;
}

}  // namespace

Run define_explain(CLI::App& command) {
  const auto options = std::make_shared<ExplainOptions>();
  options->inputs.add_to(command, /*required=*/false);
  options->prompt.add_to(command);
  add_engine_options(command, options->engine);
  command.add_option("--row", options->row, "Explain only this row")
      ->check(CLI::Range(0, std::numeric_limits<std::int32_t>::max()));
  command.add_option("--top", options->top, "Tokens to show for each stage; default 6")
      ->check(CLI::Range(1, kMaxVocabulary));
  command.add_flag("--json", options->json, "Print a line of JSON for each row");
  options->inputs.request.add_flags_to(command);
  return [options] { return explain(*options); };
}

}  // namespace tokendraw::tools
