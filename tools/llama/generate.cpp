#include <algorithm>
#include <chrono>
#include <csignal>
#include <iostream>
#include <memory>

#include "commands/commands.h"
#include "io/signals.h"
#include "io/text.h"
#include "llama/draft_options.h"
#include "llama/head_options.h"
#include "llama/outlet.h"
#include "llama/start.h"
#include "model/hub.h"
#include "options/engine_options.h"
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
  HeadChoice head;
  SamplerOptions engine;
  std::int32_t length = -1;
  std::int32_t threads = default_model_threads();
  SaveOptions save;
};

// Runs until the text ends, a row fails, the sequence is full or a signal comes.
Status decode(Decoder& decoder, Printer&& printer, Recording& recording) {
  Outlet outlet(decoder, printer, recording);
  while (decoder.room() > 0 && held_signal() == 0 && outlet.add(decoder.next())) {
  }
  outlet.release(0);
  return outlet.status();
}

// However the text ends, what there is of it is saved. The caller releases the signals.
Status decode_and_save(Decoder& decoder, const Model& model, const Prompt& prompt,
                       const SaveOptions& save) {
  hold_signals();
  Recording recording(save, decoder.sequence());
  Status status = Status::ok;
  try {
    status =
        decode(decoder, Printer(model, decoder.sequence().request(), prompt.stops()), recording);
  } catch (const std::exception&) {
    recording.finish();
    throw;
  }
  recording.finish();
  return status;
}

void report(const Decoder& decoder, Decoder::Seconds elapsed, const std::string& simd) {
  const Sequence& sequence = decoder.sequence();
  const auto tokens = static_cast<double>(std::ssize(sequence.history()) - sequence.prompt_size());
  std::cerr << format("%.0f tokens", tokens);
  if (tokens > 0) {
    std::cerr << format(
        ", %.1f tokens per second; %s %.1f µs per token", tokens / elapsed.count(),
        decoder.target().head() != nullptr ? "output layer and sampling" : "sampling",
        decoder.totals().sampling.count() * 1e6 / tokens);
  }
  std::cerr << " on " << (simd.empty() ? simd_targets().front() : simd) << "; seed "
            << sequence.seed() << '\n';
}

void report_head(const char* verb, const Head& head) {
  const Head::Info info = head.info();
  if (info.rows == 0) return;
  const double share = 1.0 * info.exact_logits / info.rows / head.layer().n_vocab;
  std::cerr << format(
      "%s from the hidden state: a %d-bit screen of %.1f MiB, and %.2f%% of the logits\n", verb,
      info.bits, static_cast<double>(info.screen_bytes) / 0x1p20, 100 * share);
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

int generate(CLI::App& command, const GenerateOptions& options) {
  std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on a file's size is reported as a full disk is
  options.save.check();
  const Prompt prompt(options.prompt, request_file(command));
  const auto [model, request, tokens, room, unused] =
      make_start(command, options.model, options.request, prompt);
  const std::optional<Model> draft_model =
      options.draft.load_model(*model, options.prompt.gpu_layers);

  const std::int32_t wanted = options.length < 0 ? kDefaultLength : options.length;
  const std::int32_t length = std::min(wanted, room);
  if (draft_model && room_in(*draft_model, tokens) < length) {
    throw Error(format("--draft: the draft model has room for %d tokens, not %d; lower -n",
                       std::max(room_in(*draft_model, tokens), 0), length));
  }

  const llama_context_params params =
      context_params(static_cast<std::int32_t>(tokens.size()) + length, options.threads);
  HeadOptions head_options{.threads = options.threads, .simd = options.engine.simd};
  const std::optional<Head> head = options.head.head_for(*model, request, head_options);
  Context context(*model, params, head ? &*head : nullptr);
  std::optional<Head> draft_head;
  std::optional<Context> draft_context;
  if (draft_model) {
    head_options.draft = true;
    draft_head = options.head.head_for(*draft_model, request, head_options);
    draft_context.emplace(*draft_model,
                          llama::draft_context_params(params, llama::DraftKind::separate_model),
                          draft_head ? &*draft_head : nullptr);
  }
  const Drafting drafting = options.draft.drafting(draft_context ? &*draft_context : nullptr);
  Decoder decoder(context, request, tokens, length, drafting, options.engine);
  warn_of(unused);

  const auto start = Clock::now();
  const Status status = decode_and_save(decoder, *model, prompt, options.save);
  const Decoder::Seconds elapsed = Clock::now() - start;
  // A text that the user stops still gets its report, which holds the seed.
  if (status == Status::ok && std::cout) {
    if (decoder.room() == 0 && wanted > room) std::cerr << "The context is full.\n";
    if (decoder.room() == 0 && wanted <= room && options.length < 0) {
      std::cerr << "The text has reached the default length; -n sets another.\n";
    }
    if (const int period = decoder.sequence().loop_period(); period > 0)
      std::cerr << format("The text ends in a loop with a period of %d.\n", period);
    if (const int count = decoder.totals().rewinds; count > 0)
      std::cerr << format("Rewinds for banned strings: %d\n", count);
    if (head) report_head("Drawn", *head);
    if (draft_head) report_head("Drafted", *draft_head);
    report(decoder, elapsed, options.engine.simd);
    if (drafting.length > 0) report_acceptance(decoder.totals());
  }
  release_signals();
  if (status != Status::ok) {
    std::cerr << "tokendraw: sampling failed: " << name_of(status) << '\n';
    return kExitFailed;
  }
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
  options->head.add_to(command);
  add_simd_option(command, options->engine);
  options->save.add_to(command);
  options->request.add_file_to(command);
  options->request.add_flags_to(command);
  return [&command, options] { return generate(command, *options); };
}

}  // namespace tokendraw::tools
