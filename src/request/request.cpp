#include <string>

#include "numeric/standard_floats.h"
#include "request/compiled.h"
#include "request/resolve.h"

namespace tokendraw {
namespace {

std::vector<Token> stop_tokens(const Settings& settings, i32 n_vocab,
                               const Vocabulary* vocabulary) {
  std::vector<Token> tokens = settings.stop_token_ids;
  if (vocabulary != nullptr) {
    std::ranges::copy_if(vocabulary->end_tokens(), std::back_inserter(tokens),
                         [&](Token token) { return token < n_vocab; });
  }
  std::ranges::sort(tokens);
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  return tokens;
}

void append(Program& program, const Instruction& instruction) {
  if (program.size == Program::kMostStages) {
    throw Error("samplers: more than " + std::to_string(Program::kMostStages) + " stages are on");
  }
  program.stages[program.size++] = instruction;
  if (instruction.edits()) program.edits_end = program.size;
}

}  // namespace

Request::Request(Settings settings, std::int32_t n_vocab, const Vocabulary* vocabulary) {
  const StandardFloats standard;
  validate(settings, n_vocab, vocabulary);
  auto made = std::make_shared<Impl>();
  made->settings = std::move(settings);
  Program& program = made->program;

  Builder builder{.settings = made->settings,
                  .stop_tokens = stop_tokens(made->settings, n_vocab, vocabulary)};
  builder.needs.n_vocab = n_vocab;
  for (const Stage kind : stage_order(made->settings)) {
    AllStages::any([&](auto type) {
      using S = typename decltype(type)::type;
      const auto stage = S::kStage == kind ? S::make(builder) : std::nullopt;
      if (!stage) return false;
      append(program, Instruction(*stage));
      made->stages.push_back(kind);
      if (builder.needs.reach == kMaxHistory && !made->reads_everything)
        made->reads_everything = kind;
      return true;
    });
  }

  made->pool = std::move(builder.pool);
  made->needs = builder.needs;
  made->first_feedback = builder.first_feedback;
  made->needs_spare = builder.needs_spare;
  if (builder.needs.dry_window > 0) {
    made->breakers = resolve_breakers(made->settings, vocabulary);
    program.breakers = BreakerTable(made->breakers->data());
  }
  program.pool = made->pool.data();
  program.n_vocab = n_vocab;
  const i32 n_probs = made->settings.n_probs.value_or(0);
  program.n_probs = n_probs < 0 ? n_vocab : lesser(n_probs, n_vocab);
  program.logprobs = made->settings.post_sampling_probs ? LogProbs::final : LogProbs::raw;
  program.learns = builder.needs.learns;
  impl_ = std::move(made);
}

Request Request::from_json(std::string_view json, std::int32_t n_vocab,
                           const Vocabulary* vocabulary, const ParseOptions& options) {
  return {parse_settings(json, vocabulary, options), n_vocab, vocabulary};
}

const Settings& Request::settings() const { return impl_->settings; }
std::int32_t Request::n_vocab() const { return impl_->program.n_vocab; }
std::span<const Stage> Request::stages() const { return impl_->stages; }
std::span<const std::string> Request::passed_over() const { return settings().passed_over; }

}  // namespace tokendraw
