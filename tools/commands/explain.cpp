#include <algorithm>
#include <iostream>
#include <memory>

#include "commands/commands.h"
#include "commands/explain_report.h"
#include "commands/with_llama.h"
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

Case load(const ExplainOptions& options) {
  const CaseOptions& inputs = options.inputs;
  if (inputs.logits && !options.prompt.given()) {
    Case saved = inputs.load();
    options.prompt.list_as_unused(saved.unused);
    return saved;
  }
  if (!inputs.logits) {
    if (inputs.history || inputs.n_vocab)
      throw Error("--history and --n-vocab need a file of logits");
    if (std::optional<Case> predicted = predict(inputs, options.prompt))
      return std::move(*predicted);
  }
  throw Error("give either a file of logits or a prompt (-p)");
}

// What the first stages of a chain leave.
struct Snapshot {
  std::vector<Candidate> kept;  // in rank order
  std::vector<float> logits;    // by token
};

// A temperature moves every logit too, but that says nothing about any one token.
bool edits_chosen_tokens(Stage stage) {
  return stage == Stage::logit_bias || stage == Stage::penalties || stage == Stage::dry;
}

void find_demotions(const Snapshot& before, const Snapshot& after, std::size_t top,
                    StageReport& report) {
  std::vector<std::optional<float>> probabilities(after.logits.size());
  for (const Candidate& token : after.kept) probabilities[token.id] = token.probability;
  for (const Candidate& token : before.kept) {
    const std::optional<float> now = probabilities[token.id];
    if (!now || !(after.logits[token.id] < before.logits[token.id])) continue;
    ++report.n_demoted;
    if (report.demoted.size() == top) continue;
    report.demoted.push_back(
        {token.id, token.probability, *now, after.logits[token.id] - before.logits[token.id]});
  }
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
  const std::span<const Stage> stages = inputs.start.active_request().stages();
  const std::size_t n_vocab = inputs.request().n_vocab();
  Explanation explanation{.row = row, .seed = inputs.start.seed()};
  explanation.is_thinking = inputs.start.is_thinking();
  explanation.is_post_thinking = &inputs.start.active_request() != &inputs.start.request();
  explanation.loop_period = inputs.start.loop_period();
  Snapshot before;
  for (std::int32_t count = 0; count <= std::ssize(stages); ++count) {
    Snapshot after{std::vector<Candidate>(n_vocab), std::vector<float>(n_vocab)};
    const Draw draw =
        sampler.draw(inputs.start, inputs.rows[row],
                     {.last_stage = count, .kept = after.kept, .processed = after.logits});
    after.kept.resize(draw.status == Status::ok ? draw.n_kept : 0);

    StageReport& report = explanation.stages.emplace_back();
    report.name = count == 0 ? "logits" : name_of(stages[count - 1]);
    report.status = draw.status;
    compare(before.kept.empty() ? after.kept : before.kept, after.kept, n_vocab, top, report);
    if (count > 0 && edits_chosen_tokens(stages[count - 1]))
      find_demotions(before, after, top, report);
    explanation.draw = draw;
    before = std::move(after);
  }
  return explanation;
}

int explain(const ExplainOptions& options) {
  Case inputs = load(options);
  const ModelInfo* model = inputs.model.get();
  const std::size_t first = options.row.value_or(0);
  const std::size_t end = options.row ? first + 1 : inputs.rows.count();
  if (end > inputs.rows.count()) {
    throw Error("--row: the last row is " + std::to_string(inputs.rows.count() - 1));
  }
  Sampler sampler(inputs.request().n_vocab(), options.engine);
  Unused unused = inputs.unused;
  list_unused(options.engine, unused);
  if (options.engine.backend == Backend::cpu && options.engine.threads > 1) {
    unused.push_back({"--threads", "explain takes one row at a time"});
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
