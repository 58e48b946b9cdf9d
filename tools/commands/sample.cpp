#include <iostream>
#include <map>
#include <memory>

#include "commands/commands.h"
#include "commands/sample_report.h"
#include "commands/with_llama.h"
#include "options/case_options.h"
#include "options/engine_options.h"

namespace tokendraw::tools {
namespace {

struct SampleOptions {
  CaseOptions inputs;
  SamplerOptions engine;
  bool ggml = false;
  std::optional<std::string> device;
  bool json = false;
  bool kept = false;
  std::int64_t draws = 0;
};

// Draws for a few rows at a time, so that memory does not grow with the file.
class Batch {
 public:
  Batch(const Case& inputs, const SampleOptions& options)
      : inputs_(inputs),
        options_(options),
        sampler_(inputs.request().n_vocab(), options.engine),
        sequences_(std::min(std::max<std::size_t>(inputs.rows.count(), options.draws),
                            std::size_t{4} * options.engine.threads),
                   inputs.start) {
    if (options.ggml) graph_ = ggml_backend(inputs.start, options.device.value_or("CPU"));
  }

  // As many rows from `first` on as the batch holds.
  std::vector<RowReport> sample(std::size_t first) {
    std::vector<RowReport> reports(std::min(sequences_.size(), inputs_.rows.count() - first));
    std::vector<BatchRow> batch(reports.size());
    for (std::size_t i = 0; i < batch.size(); ++i) {
      reports[i].row = first + i;
      batch[i] = row(i, first + i, 0);
      batch[i].options = outputs_into(reports[i]);
    }
    draw(batch);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      RowReport& report = reports[i];
      report.draw = batch[i].result;
      const bool ok = report.draw.status == Status::ok;
      if (report.kept) report.kept->resize(ok ? report.draw.n_kept : 0);
      if (report.top) report.top->resize(ok ? report.draw.n_top : 0);
      if (options_.draws > 0) report.counts = count_draws(report.row);
    }
    return reports;
  }

 private:
  void draw(std::span<BatchRow> batch) {
    if (graph_) return graph_(sampler_, batch);
    sampler_.draw(batch);
  }

  BatchRow row(std::size_t slot, std::size_t index, std::uint64_t seed_offset) {
    sequences_[slot].set_seed(inputs_.start.seed() + seed_offset);
    return {.sequence = &sequences_[slot], .logits = inputs_.rows[index]};
  }

  DrawOptions outputs_into(RowReport& report) const {
    const Settings& settings = inputs_.request().settings();
    const std::int32_t n_vocab = inputs_.request().n_vocab();
    DrawOptions outputs;
    if (options_.kept) outputs.kept = report.kept.emplace(n_vocab);
    if (const auto count = settings.n_probs) {
      outputs.logprobs = settings.post_sampling_probs ? LogProbs::final : LogProbs::raw;
      outputs.top = report.top.emplace(*count < 0 ? n_vocab : std::min(*count, n_vocab));
    }
    return outputs;
  }

  std::map<Token, std::int64_t> count_draws(std::size_t index) {
    std::map<Token, std::int64_t> counts;
    std::vector<BatchRow> batch;
    for (std::int64_t offset = 0; offset < options_.draws;) {
      batch.clear();
      while (batch.size() < sequences_.size() && offset < options_.draws) {
        batch.push_back(row(batch.size(), index, offset++));
      }
      draw(batch);
      for (const BatchRow& drawn : batch) {
        if (drawn.result.status == Status::ok) ++counts[drawn.result.token];
      }
    }
    return counts;
  }

  const Case& inputs_;
  const SampleOptions& options_;
  Sampler sampler_;
  DrawBatch graph_;
  std::vector<Sequence> sequences_;
};

int sample(const SampleOptions& options) {
  if (options.device && !options.ggml) throw Error("--device needs --backend ggml");
  const Case inputs = options.inputs.load(/*reports_logprobs=*/true);
  const ModelInfo* model = inputs.model.get();
  Batch batch(inputs, options);
  Unused unused = inputs.unused;
  list_unused(options.engine, unused);
  warn_of(unused);
  if (!options.json) std::cout << "seed " << inputs.start.seed() << '\n';
  int status = kExitOk;
  for (std::size_t done = 0; done < inputs.rows.count();) {
    for (const RowReport& report : batch.sample(done)) {
      std::cout << (options.json ? with_unused(as_json(report, model), unused)
                                 : as_text(report, model));
      if (report.draw.status != Status::ok) status = kExitFailed;
      ++done;
    }
  }
  return status;
}

}  // namespace

Run define_sample(CLI::App& command) {
  const auto options = std::make_shared<SampleOptions>();
  options->inputs.add_to(command);
  add_engine_options(command, options->engine, &options->ggml);
  command
      .add_option("--device", options->device, "For --backend ggml: its device, such as Vulkan0")
      ->type_name("NAME");
  command.add_flag("--json", options->json, "Print a line of JSON for each row");
  command.add_flag("--kept", options->kept, "List every token that no stage removed");
  command.add_option("--draws", options->draws, "Count the tokens of N consecutive seeds")
      ->check(CLI::Range(std::int64_t{1}, std::int64_t{1} << 32));
  return [options] { return sample(*options); };
}

}  // namespace tokendraw::tools
