#include <chrono>
#include <iostream>
#include <memory>

#include "commands/commands.h"
#include "io/history.h"
#include "io/npy.h"
#include "io/text.h"
#include "model/hub.h"
#include "options/draft_options.h"
#include "options/engine_options.h"
#include "options/model_options.h"
#include "options/request_options.h"
#include "tokendraw/llama_draft.hpp"

namespace tokendraw::tools {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::int32_t kDefaultLength = 4096;

struct GenerateOptions {
  ModelChoice model;
  PromptOptions prompt;
  RequestOptions request;
  DraftOptions draft;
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

// Runs until the text ends, a row fails or the sequence is full.
Status decode(Decoder& decoder, Printer&& printer, NpyWriter* saved_logits) {
  const auto n_vocab = static_cast<std::size_t>(decoder.sequence().request().n_vocab());
  while (decoder.room() > 0) {
    const auto [status, tokens, rows] = decoder.next();
    for (std::size_t i = 0; i < rows.size() / n_vocab; ++i) {
      if (saved_logits != nullptr) saved_logits->append(rows.subspan(i * n_vocab, n_vocab));
      if (i == tokens.size()) return status;
      if (printer.print(tokens[i])) continue;
      decoder.sequence().roll_back(static_cast<std::int32_t>(tokens.size() - 1 - i));
      return Status::ok;
    }
  }
  return Status::ok;
}

void report(const Decoder& decoder, Decoder::Seconds elapsed, const std::string& simd) {
  const Sequence& sequence = decoder.sequence();
  const auto tokens = static_cast<double>(std::ssize(sequence.history()) - sequence.prompt_size());
  std::cerr << format("%.0f tokens", tokens);
  if (tokens > 0) {
    std::cerr << format(", %.1f tokens per second; sampling %.1f µs per token",
                        tokens / elapsed.count(), decoder.totals().sampling.count() * 1e6 / tokens);
  }
  std::cerr << " on " << (simd.empty() ? simd_targets().front() : simd) << "; seed "
            << sequence.seed() << '\n';
}

void report_acceptance(const Decoder::Totals& totals) {
  std::cerr << format("%d of %d draft tokens accepted (%.1f%%); %.2f per step in %d steps\n",
                      totals.accepted, totals.drafted,
                      100.0 * totals.accepted / std::max(totals.drafted, 1),
                      1.0 * totals.accepted / std::max(totals.rounds, 1), totals.rounds);
}

// The tokens that the model can still take.
std::int32_t room_in(const Model& model, std::span<const Token> prompt) {
  return llama_model_n_ctx_train(model.get()) - static_cast<std::int32_t>(prompt.size());
}

int generate(const GenerateOptions& options) {
  const Model model = options.model.load(Model::Load::weights);
  const std::int32_t n_vocab = model.vocabulary().size();
  const Request request = options.request.request(n_vocab, &model.vocabulary());
  const std::vector<Token> prompt = options.prompt.tokens(model);
  const std::optional<Model> draft_model = options.draft.load_model(model);

  const std::int32_t room = room_in(model, prompt);
  const std::int32_t wanted = options.length < 0 ? kDefaultLength : options.length;
  const std::int32_t length = std::min(wanted, room);
  if (draft_model && room_in(*draft_model, prompt) < length) {
    throw Error(format("--draft: the draft model has room for %d tokens, not %d; lower -n",
                       std::max(room_in(*draft_model, prompt), 0), length));
  }

  std::optional<NpyWriter> saved_logits;
  std::optional<File> saved_history;
  if (options.logits_path) saved_logits.emplace(*options.logits_path, n_vocab);
  if (options.history_path) saved_history.emplace(*options.history_path, "wb");

  const llama_context_params params =
      context_params(static_cast<std::int32_t>(prompt.size()) + length, options.threads);
  Context context(model, params);
  std::optional<Context> draft_context;
  if (draft_model) {
    draft_context.emplace(*draft_model,
                          llama::draft_context_params(params, llama::DraftKind::separate_model));
  }
  const Drafting drafting = options.draft.drafting(draft_context ? &*draft_context : nullptr);
  Decoder decoder(context, request, prompt, length, drafting, options.engine);

  const auto start = Clock::now();
  const Status status = decode(decoder, Printer(model), saved_logits ? &*saved_logits : nullptr);
  const Decoder::Seconds elapsed = Clock::now() - start;
  if (saved_history) saved_history->write(history_json(decoder.sequence()));
  if (status != Status::ok) {
    std::cerr << "tokendraw: sampling failed: " << name_of(status) << '\n';
    return kExitFailed;
  }
  if (wanted > room && decoder.room() == 0) std::cerr << "The model's context is full.\n";
  report(decoder, elapsed, options.engine.simd);
  if (drafting.length > 0) report_acceptance(decoder.totals());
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
  options->draft.add_to(command);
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
