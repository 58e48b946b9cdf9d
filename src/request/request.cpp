#include <string>

#include "numeric/standard_floats.h"
#include "request/compiled.h"
#include "request/limited_tokenizer.h"
#include "request/registry.h"
#include "request/resolve.h"

namespace tokendraw {
namespace {

FromVocabulary taken_from(const Vocabulary* vocabulary) {
  FromVocabulary taken{.is_present = vocabulary != nullptr};
  if (taken.is_present) {
    taken.end_tokens.assign(vocabulary->end_tokens().begin(), vocabulary->end_tokens().end());
  }
  taken.breakers = [=](const Settings& settings) { return resolve_breakers(settings, vocabulary); };
  taken.texts = vocabulary;
  return taken;
}

std::vector<Token> stop_tokens(const Settings& settings, i32 n_vocab,
                               std::span<const Token> end_tokens) {
  std::vector<Token> tokens = settings.stop_token_ids;
  std::ranges::copy_if(end_tokens, std::back_inserter(tokens),
                       [&](Token token) { return token < n_vocab; });
  std::ranges::sort(tokens);
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  return tokens;
}

// The setting that turns a stage on.
std::string_view switch_of(Stage stage) {
  const RegisteredStage& registered = Registry::instance()[stage];
  return registered.settings.empty() ? registered.also_reads[0] : registered.settings[0].name;
}

void append(Program& program, const Instruction& instruction) {
  if (program.size == Program::kMostStages) {
    throw Error("samplers: more than " + std::to_string(Program::kMostStages) + " stages are on");
  }
  program.stages[program.size++] = instruction;
  if (instruction.edits()) program.edits_end = program.size;
}

// A watermark is no stage: it changes the noise, and leaves the distribution alone.
void add_watermark(Request::Impl& request, Builder& builder) {
  const Settings& settings = request.settings;
  if (!settings.others.contains("watermark_key")) return;
  const auto key = builder.get<std::optional<u64>>("watermark_key");
  if (!key) return;
  request.watermark = {*key, builder.get<i32>("watermark_delay")};
  builder.needs.watermark = true;
  builder.reads_back(kMaxHistory);
  if (request.whole_history_reader.empty()) request.whole_history_reader = "watermark_key";
}

using Texts = std::vector<std::string>;

void add_text_tables(Request::Impl& request, Builder& builder, const Vocabulary* vocabulary) {
  const Settings& settings = request.settings;
  const auto texts_of = [&](std::string_view setting) {
    auto texts = builder.get<Texts>(setting);
    if (!texts.empty() && vocabulary == nullptr) refuse(setting, "text needs a vocabulary");
    return texts;
  };
  if (settings.others.contains("banned_strings")) {
    if (Texts phrases = texts_of("banned_strings"); !phrases.empty())
      request.phrases = phrase_words(std::move(phrases), *vocabulary);
  }
  if (const std::string_view follower = follower_of_thinking(settings); !follower.empty()) {
    texts_of("thinking_start_tags");
    texts_of("thinking_end_tags");
    if (settings.thinking_end_tokens.empty())
      refuse(follower, "needs thinking_end_tokens or thinking_end_tags");
    if (vocabulary != nullptr) request.turn_ends = vocabulary->end_tokens();
    request.markers = marker_words(settings, request.turn_ends);
  }
  if (!request.phrases && !request.markers) return;
  if (vocabulary != nullptr) request.texts = token_text_words(*vocabulary);
  if (request.phrases) builder.phrases = PhraseTable(request.phrases->data());
  request.margin = builder.get<i32>("banned_strings_margin");
  builder.needs.steering = true;
}

// One sequence serves both phases, with one feedback.
void add_phase(Request::Impl& request, Request later) {
  const Request::Impl& second = later.impl();
  if (request.program.learns && second.program.learns &&
      request.stages.back() != second.stages.back()) {
    refuse("post_thinking", std::string(name_of(second.stages.back())) + " cannot take over from " +
                                std::string(name_of(request.stages.back())));
  }
  if (!request.program.learns) request.first_feedback = second.first_feedback;
  request.needs.add(second.needs);
  request.needs.reach = kMaxHistory;
  request.needs_spare |= second.needs_spare;
  if (request.whole_history_reader.empty()) request.whole_history_reader = "post_thinking";
  // An integration that runs some stages itself could not change them with the phase.
  for (split::PlannedStage& planned : request.planned) planned = {planned.stage};
  request.post_thinking = std::move(later);
}

Request request_of(Settings settings, i32 n_vocab, const Vocabulary* vocabulary) {
  const FromVocabulary taken = taken_from(vocabulary);
  if (settings.others.empty()) return compile(std::move(settings), n_vocab, taken);
  const StandardFloats standard;
  validate(settings, n_vocab);
  const auto end_tags = std::get<Texts>(settings.get("thinking_end_tags"));
  if (settings.thinking_end_tokens.empty() && !end_tags.empty() &&
      !follower_of_thinking(settings).empty()) {
    settings.thinking_end_tokens =
        LimitedTokenizer(vocabulary).tokenize("thinking_end_tags", end_tags[0]);
  }
  std::optional<Request> later;
  if (settings.get("post_thinking") != SettingValue(Overrides())) {
    try {
      later = compile(post_thinking_of(settings, n_vocab, vocabulary), n_vocab, taken);
    } catch (const Error& error) {
      // A fault of the request's own settings is in both phases, and is reported as theirs.
      compile(settings, n_vocab, taken);
      refuse("post_thinking", error.what());
    }
  }
  return compile(std::move(settings), n_vocab, taken, std::move(later));
}

}  // namespace

Request compile(Settings settings, i32 n_vocab, const FromVocabulary& vocabulary,
                std::optional<Request> post_thinking) {
  const StandardFloats standard;
  validate(settings, n_vocab);
  auto made = std::make_shared<Request::Impl>();
  made->settings = std::move(settings);
  Program& program = made->program;

  Builder builder{.settings = made->settings,
                  .stop_tokens = stop_tokens(made->settings, n_vocab, vocabulary.end_tokens)};
  builder.has_vocabulary = vocabulary.is_present;
  builder.needs.n_vocab = n_vocab;
  const Registry& registry = Registry::instance();
  Problems problems;
  problems.attempt("text", [&] { add_text_tables(*made, builder, vocabulary.texts); });
  for (const Stage stage : registry.order_of(made->settings)) {
    std::optional<Instruction> instruction;
    builder.own_settings = registry[stage].settings;
    problems.attempt(registry[stage].traits.name,
                     [&] { instruction = registry[stage].make(builder); });
    if (!instruction) continue;
    if (builder.needs.learns) {
      const std::string other(switch_of(made->stages.back()));
      problems.add(other, other + ": cannot run together with " + std::string(switch_of(stage)) +
                              ", as each must be the last stage");
    }
    append(program, *instruction);
    made->stages.push_back(stage);
    builder.needs.learns = registry[stage].traits.flag == Traits::kLearns;
    if (builder.needs.reach == kMaxHistory && made->whole_history_reader.empty())
      made->whole_history_reader = name_of(stage);
  }

  if (builder.needs.dry_window > 0) {
    problems.attempt("dry_sequence_breakers", [&] {
      made->breakers = vocabulary.breakers(made->settings);
      program.breakers = BreakerTable(made->breakers->data());
    });
  }
  problems.throw_if_any();
  add_watermark(*made, builder);

  made->pool = std::move(builder.pool);
  made->stop_tokens = std::move(builder.stop_tokens);
  made->needs = builder.needs;
  made->first_feedback = builder.first_feedback;
  made->needs_spare = builder.needs_spare;
  program.pool = made->pool.data();
  program.n_vocab = n_vocab;
  const i32 n_probs = made->settings.n_probs.value_or(0);
  program.n_probs = n_probs < 0 ? n_vocab : lesser(n_probs, n_vocab);
  program.logprobs = made->settings.post_sampling_probs ? LogProbs::final : LogProbs::raw;
  program.learns = builder.needs.learns;
  made->plan = plan_step(program);
  made->planned = plan_stages(program, made->stages);
  made->loops = builder.loops;
  if (post_thinking) add_phase(*made, std::move(*post_thinking));
  return Request(std::move(made));
}

Request::Request(Settings settings, std::int32_t n_vocab, const Vocabulary* vocabulary)
    : Request(request_of(std::move(settings), n_vocab, vocabulary)) {}

Request Request::from_json(std::string_view json, std::int32_t n_vocab,
                           const Vocabulary* vocabulary, const ParseOptions& options) {
  return {parse_settings_for(n_vocab, json, vocabulary, options), n_vocab, vocabulary};
}

const Settings& Request::settings() const { return impl_->settings; }
std::int32_t Request::n_vocab() const { return impl_->program.n_vocab; }
std::span<const Stage> Request::stages() const { return impl_->stages; }
const Request* Request::post_thinking() const {
  return impl_->post_thinking ? &*impl_->post_thinking : nullptr;
}
std::span<const std::string> Request::passed_over() const { return settings().passed_over; }

}  // namespace tokendraw
