#include <chrono>
#include <iostream>
#include <memory>

#include "commands/commands.h"
#include "io/history.h"
#include "io/npy.h"
#include "io/text.h"
#include "model/hub.h"
#include "options/engine_options.h"
#include "options/model_options.h"
#include "options/request_options.h"

namespace tokendraw::tools {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr std::int32_t kDefaultLength = 4096;

struct GenerateOptions {
  ModelChoice model;
  PromptOptions prompt;
  RequestOptions request;
  SamplerOptions engine;
  std::int32_t length = -1;
  std::int32_t threads = default_model_threads();
  std::optional<std::string> logits_path;
  std::optional<std::string> history_path;
};

// Writes the text to standard output as it comes.
class Printer {
 public:
  explicit Printer(const Model& model) : model_(model) {}
  ~Printer() { std::cout << stream_.finish() << '\n' << std::flush; }

  // Returns whether the text goes on.
  bool print(Token token) {
    if (llama_vocab_is_eog(model_.vocab(), token)) return false;
    return static_cast<bool>(std::cout << stream_.push(model_.piece(token)) << std::flush);
  }

 private:
  const Model& model_;
  TextStream stream_;
};

struct Outcome {
  Status status = Status::ok;
  Seconds sampling{};
  Seconds total{};  // after the prompt was read
};

// Runs until the text ends or the sequence is full.
Outcome decode(Context& context, Sampler& sampler, Sequence& sequence, Printer&& printer,
               NpyWriter* saved_logits) {
  Outcome outcome;
  std::span<const float> logits = context.read(sequence.history());
  const auto start = Clock::now();
  while (std::ssize(sequence.history()) < sequence.capacity()) {
    if (std::ssize(sequence.history()) > sequence.prompt_size()) {
      logits = context.read(sequence.history().last(1));
    }
    if (saved_logits != nullptr) saved_logits->append(logits);
    const auto before = Clock::now();
    const Draw draw = sampler.sample(sequence, logits);
    outcome.sampling += Clock::now() - before;
    outcome.status = draw.status;
    if (draw.status != Status::ok || !printer.print(draw.token)) break;
  }
  outcome.total = Clock::now() - start;
  return outcome;
}

void report(const Outcome& outcome, const Sequence& sequence, const Sampler& sampler) {
  const auto tokens = static_cast<double>(std::ssize(sequence.history()) - sequence.prompt_size());
  std::cerr << format("%.0f tokens", tokens);
  if (tokens > 0) {
    std::cerr << format(", %.1f tokens per second; sampling %.1f µs per token",
                        tokens / outcome.total.count(), outcome.sampling.count() * 1e6 / tokens);
  }
  std::cerr << " on " << sampler.simd() << "; seed " << sequence.seed() << '\n';
}

int generate(const GenerateOptions& options) {
  const Model model = options.model.load(Model::Load::weights);
  const std::int32_t n_vocab = model.vocabulary().size();
  const Request request = options.request.request(n_vocab, &model.vocabulary());
  Sampler sampler(n_vocab, options.engine);

  const History history{.prompt = options.prompt.tokens(model)};
  const std::int32_t room =
      llama_model_n_ctx_train(model.get()) - static_cast<std::int32_t>(history.prompt.size());
  const std::int32_t wanted = options.length < 0 ? kDefaultLength : options.length;
  Sequence sequence = history.start(request, std::min(wanted, room));

  std::optional<NpyWriter> saved_logits;
  std::optional<File> saved_history;
  if (options.logits_path) saved_logits.emplace(*options.logits_path, n_vocab);
  if (options.history_path) saved_history.emplace(*options.history_path, "wb");

  Context context(model, sequence.capacity(), options.threads);
  const Outcome outcome =
      decode(context, sampler, sequence, Printer(model), saved_logits ? &*saved_logits : nullptr);
  if (saved_history) saved_history->write(history_json(sequence));
  if (outcome.status != Status::ok) {
    std::cerr << "tokendraw: sampling failed: " << name_of(outcome.status) << '\n';
    return kExitFailed;
  }
  if (wanted > room && std::ssize(sequence.history()) == sequence.capacity()) {
    std::cerr << "The model's context is full.\n";
  }
  report(outcome, sequence, sampler);
  return kExitOk;
}

}  // namespace

Run define_generate(CLI::App& command) {
  const auto options = std::make_shared<GenerateOptions>();
  options->model.add_to(command, std::string("The model; default ") + kDefaultModel);
  options->prompt.add_to(command);
  command.add_option("-n,--n-predict,--predict", options->length, "The most tokens; default 4096")
      ->check(CLI::Range(-1, kMaxHistory));
  command.add_option("-t,--threads", options->threads, "Threads that run the model")
      ->check(CLI::Range(1, kMostThreads));
  add_simd_option(command, options->engine);
  command.add_option("--save-logits", options->logits_path, "Save a row of logits for each token")
      ->type_name("FILE.npy");
  command.add_option("--save-history", options->history_path, "Save the token ids")
      ->type_name("FILE");
  options->request.add_file_to(command);
  options->request.add_flags_to(command);
  return [options] { return generate(*options); };
}

}  // namespace tokendraw::tools
