#include "api/c/boundary.h"

// The fields that have the same name and type in C and C++. The list is closed: see `named`.
// clang-format off
#define TOKENDRAW_SCALAR_SETTINGS(X)                                                         \
  X(temperature) X(top_k) X(top_p) X(min_p) X(min_keep) X(typical_p) X(top_n_sigma) X(top_a) \
  X(tfs_z) X(epsilon_cutoff) X(eta_cutoff) X(top_h) X(p_less) X(xtc_probability)             \
  X(xtc_threshold) X(dynatemp_range) X(dynatemp_exponent) X(smoothing_factor)                \
  X(smoothing_curve) X(mirostat) X(mirostat_tau) X(mirostat_eta) X(adaptive_target)          \
  X(adaptive_decay) X(repeat_penalty) X(frequency_penalty) X(presence_penalty)               \
  X(dry_multiplier) X(dry_base) X(dry_allowed_length) X(dry_penalty_last_n)                  \
  X(dry_penalize_prompt) X(no_repeat_ngram_size) X(no_repeat_ngram_window) X(min_tokens)     \
  X(ignore_eos) X(thinking_budget)
// clang-format on

namespace tokendraw::capi {
namespace {

static_assert(TOKENDRAW_DIALECT_TRANSFORMERS == static_cast<int>(Dialect::transformers));
static_assert(TOKENDRAW_DIALECT_TEXT_GENERATION_WEBUI ==
              static_cast<int>(Dialect::text_generation_webui));
static_assert(TOKENDRAW_DRY_RULE_MLXCEL == static_cast<int>(DryRule::mlxcel));

template <class From, class To>
void copy_scalars(const From& from, To& to) {
#define TOKENDRAW_COPY(name) to.name = from.name;
  TOKENDRAW_SCALAR_SETTINGS(TOKENDRAW_COPY)
#undef TOKENDRAW_COPY
}

std::vector<std::vector<Token>> sequences_of(const tokendraw_tokens* data, std::size_t count,
                                             const char* name) {
  std::vector<std::vector<Token>> sequences;
  for (const tokendraw_tokens tokens : array(data, count, name)) {
    sequences.push_back(copy_of(tokens, name));
  }
  return sequences;
}

std::vector<Stage> stages_of(const char* const* names, std::size_t count) {
  std::vector<Stage> stages;
  for (const char* name : array(names, count, "samplers")) {
    stages.push_back(stage_named(&required(name, "an entry of samplers")));
  }
  return stages;
}

void copy_arrays(const tokendraw_settings& from, Settings& to) {
  const auto is_set = [](const void* data, std::size_t size) {
    return data != nullptr || size > 0;
  };
  if (is_set(static_cast<const void*>(from.samplers), from.n_samplers)) {
    to.samplers = stages_of(from.samplers, from.n_samplers);
  }
  if (is_set(from.dry_sequence_breakers, from.n_dry_sequence_breakers)) {
    to.dry_sequence_breakers =
        copy_of(from.dry_sequence_breakers, from.n_dry_sequence_breakers, "dry_sequence_breakers");
  }
  if (is_set(from.allowed_token_ids.data, from.allowed_token_ids.size)) {
    to.allowed_token_ids = copy_of(from.allowed_token_ids, "allowed_token_ids");
  }
  for (const auto [token, bias] : array(from.logit_bias, from.n_logit_bias, "logit_bias")) {
    to.logit_bias.push_back({token, bias});
  }
  to.dry_breaker_ids =
      sequences_of(from.dry_breaker_ids, from.n_dry_breaker_ids, "dry_breaker_ids");
  to.bad_words_ids = sequences_of(from.bad_words_ids, from.n_bad_words_ids, "bad_words_ids");
  to.xtc_protected_tokens = copy_of(from.xtc_protected_tokens, "xtc_protected_tokens");
  to.no_repeat_ngram_exempt_tokens =
      copy_of(from.no_repeat_ngram_exempt_tokens, "no_repeat_ngram_exempt_tokens");
  to.stop_token_ids = copy_of(from.stop_token_ids, "stop_token_ids");
  to.thinking_start_tokens = copy_of(from.thinking_start_tokens, "thinking_start_tokens");
  to.thinking_end_tokens = copy_of(from.thinking_end_tokens, "thinking_end_tokens");
}

Settings settings_of(const tokendraw_settings& from, const Vocabulary* vocabulary) {
  Settings to;
  copy_scalars(from, to);
  copy_arrays(from, to);
  to.dialect = enumerator(from.dialect, Dialect::text_generation_webui, "dialect");
  to.dry_rule = enumerator(from.dry_rule, DryRule::mlxcel, "dry_rule");
  if (from.has_seed) to.seed = from.seed;
  if (from.has_repeat_last_n) to.repeat_last_n = from.repeat_last_n;
  if (from.has_penalize_prompt) to.penalize_prompt = from.penalize_prompt;
  for (const auto [name, value] : array(from.named, from.n_named, "named")) {
    to.set_json(&required(name, "a name in named"), &required(value, "a value in named"),
                vocabulary);
  }
  return to;
}

const Vocabulary* value_of(const tokendraw_vocabulary* vocabulary) {
  return vocabulary != nullptr ? &vocabulary->value : nullptr;
}

Request parsed(const char* json, size_t size, int32_t n_vocab,
               const tokendraw_vocabulary* vocabulary, const tokendraw_parse_options* options) {
  const auto given = options != nullptr ? sized(options, "options") : tokendraw_parse_options{};
  const auto overrides = array(given.overrides.data, given.overrides.size, "overrides");
  ParseOptions chosen{{overrides.data(), overrides.size()}};
  for (const char* name : array(given.handled, given.n_handled, "handled")) {
    chosen.handled.emplace_back(&required(name, "an entry of handled"));
  }
  return Request::from_json({&required(json, "json"), size}, n_vocab, value_of(vocabulary), chosen);
}

}  // namespace
}  // namespace tokendraw::capi

using namespace tokendraw::capi;

void tokendraw_settings_init(tokendraw_settings* settings, size_t struct_size) {
  tokendraw_settings defaults{.struct_size = struct_size};
  copy_scalars(tokendraw::Settings(), defaults);
  std::memset(settings, 0, struct_size);
  std::memcpy(settings, &defaults, std::min(struct_size, sizeof defaults));
}

tokendraw_result tokendraw_request_new(const tokendraw_settings* settings, int32_t n_vocab,
                                       const tokendraw_vocabulary* vocabulary,
                                       tokendraw_request** out) {
  return create(__func__, out, [&] {
    tokendraw_settings defaults;
    tokendraw_settings_init(&defaults, sizeof defaults);
    return tokendraw::Request(
        settings_of(sized(settings, "settings", defaults), value_of(vocabulary)), n_vocab,
        value_of(vocabulary));
  });
}

tokendraw_result tokendraw_request_new_from_json(const char* json, size_t size, int32_t n_vocab,
                                                 const tokendraw_vocabulary* vocabulary,
                                                 tokendraw_request** out) {
  return create(__func__, out, [&] { return parsed(json, size, n_vocab, vocabulary, nullptr); });
}

tokendraw_result tokendraw_request_parse(const char* json, size_t size, int32_t n_vocab,
                                         const tokendraw_vocabulary* vocabulary,
                                         const tokendraw_parse_options* options,
                                         tokendraw_request** out) {
  return create(__func__, out, [&] { return parsed(json, size, n_vocab, vocabulary, options); });
}

void tokendraw_request_free(tokendraw_request* request) { delete request; }

const char* tokendraw_request_stage(const tokendraw_request* request, size_t index) {
  const auto stages = request->value.stages();
  // Stage names are string literals, so they end in a zero.
  return index < stages.size() ? name_of(stages[index]).data() : nullptr;
}

const char* tokendraw_request_inactive(const tokendraw_request* request, size_t index,
                                       const char** reason) {
  if (index >= request->inactive.size()) return nullptr;
  if (reason != nullptr) *reason = request->inactive[index].reason.c_str();
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals
  return request->inactive[index].setting.data();
}

const char* tokendraw_request_passed_over(const tokendraw_request* request, size_t index) {
  const auto fields = request->value.passed_over();
  return index < fields.size() ? fields[index].c_str() : nullptr;
}

int32_t tokendraw_request_logprobs(const tokendraw_request* request, int32_t* n_top) {
  const tokendraw::Settings& settings = request->value.settings();
  const int32_t n_vocab = request->value.n_vocab();
  const int32_t asked = settings.n_probs.value_or(0);
  if (n_top != nullptr) *n_top = asked < 0 ? n_vocab : std::min(asked, n_vocab);
  if (!settings.n_probs) return TOKENDRAW_LOGPROBS_NONE;
  return settings.post_sampling_probs ? TOKENDRAW_LOGPROBS_FINAL : TOKENDRAW_LOGPROBS_RAW;
}
