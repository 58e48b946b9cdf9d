// What a request asks for. Every default leaves its stage off; docs/settings.md has the formulas.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw {

class Vocabulary;

// Sets the default order of the stages, and what the penalties count.
enum class Dialect : std::uint8_t {
  llama_cpp,
  vllm,
  transformers,
  koboldcpp,
  text_generation_webui
};

enum class DryRule : std::uint8_t { llama_cpp, mlxcel };

// Stages that are newer than these have later values and no enumerator: see stage_named.
enum class Stage : std::uint8_t {
  // These run first, in this order.
  allowed_token_ids,
  logit_bias,
  bad_words,
  no_repeat_ngram,
  min_tokens,
  thinking_budget,
  // `samplers` or the dialect orders these.
  penalties,
  dry,
  top_n_sigma,
  top_h,
  top_k,
  tail_free,
  typical_p,
  top_p,
  min_p,
  top_a,
  epsilon,
  eta,
  p_less,
  xtc,
  temperature,
  smoothing,
  // These learn from the drawn token, so at most one runs, and it runs last.
  mirostat_1,
  mirostat_2,
  adaptive_p,
};

TOKENDRAW_API std::string_view name_of(Stage stage);
// Takes any name that `samplers` does. Throws Error with a known name that is near.
TOKENDRAW_API Stage stage_named(std::string_view name);

struct LogitBias {
  Token token;
  float bias;  // -infinity bans the token. Entries for one token add up.

  bool operator==(const LogitBias&) const = default;
};

struct SequenceBias {
  std::vector<Token> tokens;
  float bias;  // for the last token, where the history ends with the others

  bool operator==(const SequenceBias&) const = default;
};

struct ForcedToken {
  std::int32_t position;  // in the history, from 0
  Token token;

  bool operator==(const ForcedToken&) const = default;
};

// What a loop leads to: a stop token; the end of the thinking, or a stop token outside it; nothing.
enum class LoopAction : std::int32_t { end, close_thinking, report };

// A loop is a pattern of tokens that ends the output `min_count` times in a row.
struct LoopDetection {
  std::int32_t max_pattern_size = 0;  // 0 is off
  std::int32_t min_pattern_size = 0;
  std::int32_t min_count = 0;
  LoopAction action = LoopAction::end;

  bool operator==(const LoopDetection&) const = default;
};

// Settings that replace others, as a JSON object. Empty for none.
struct Overrides {
  std::string json;

  bool operator==(const Overrides&) const = default;
};

// The types that a setting can have.
using SettingValue =
    std::variant<bool, std::int32_t, float, double, Dialect, DryRule, std::optional<bool>,
                 std::optional<std::int32_t>, std::optional<std::uint64_t>, std::vector<Token>,
                 std::optional<std::vector<Token>>, std::vector<std::vector<Token>>,
                 std::vector<LogitBias>, std::optional<std::vector<Stage>>,
                 std::optional<std::vector<std::string>>, std::vector<SequenceBias>,
                 std::vector<ForcedToken>, std::vector<std::string>, LoopDetection, Overrides>;

// A window is a number of the newest tokens: -1 is the whole history and 0 turns the stage off.
struct TOKENDRAW_API Settings {
  Dialect dialect = Dialect::llama_cpp;
  // As in llama.cpp, a stage that its `samplers` can name runs only if this list names it.
  std::optional<std::vector<Stage>> samplers;
  std::optional<std::uint64_t> seed;  // unset or 0xFFFFFFFF: each sequence picks one at random

  double temperature = 1;
  std::int32_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
  std::int32_t min_keep = 0;

  float typical_p = 1;
  float top_n_sigma = 0;
  float top_a = 0;
  float tfs_z = 1;
  float epsilon_cutoff = 0;
  float eta_cutoff = 0;
  float top_h = 0;
  bool p_less = false;

  float xtc_probability = 0;
  float xtc_threshold = 0.1F;
  std::vector<Token> xtc_protected_tokens;

  float dynatemp_range = 0;
  float dynatemp_exponent = 1;
  float smoothing_factor = 0;
  float smoothing_curve = 1;

  std::int32_t mirostat = 0;
  float mirostat_tau = 5;
  float mirostat_eta = 0.1F;
  float adaptive_target = -1;
  float adaptive_decay = 0.9F;

  float repeat_penalty = 1;
  float frequency_penalty = 0;
  float presence_penalty = 0;
  std::optional<std::int32_t> repeat_last_n;  // unset: the dialect's window
  std::optional<bool> penalize_prompt;        // for all three penalties; unset: the dialect's rule

  float dry_multiplier = 0;
  float dry_base = 1.75F;
  std::int32_t dry_allowed_length = 2;
  std::int32_t dry_penalty_last_n = -1;
  DryRule dry_rule = DryRule::llama_cpp;
  bool dry_penalize_prompt = true;
  // Strings need a vocabulary. Unset: llama.cpp's four where there is one, and none otherwise.
  std::optional<std::vector<std::string>> dry_sequence_breakers;
  std::vector<std::vector<Token>> dry_breaker_ids;  // in addition to the strings

  std::vector<LogitBias> logit_bias;
  std::optional<std::vector<Token>> allowed_token_ids;
  std::vector<std::vector<Token>> bad_words_ids;

  std::int32_t no_repeat_ngram_size = 0;
  std::int32_t no_repeat_ngram_window = -1;
  std::vector<Token> no_repeat_ngram_exempt_tokens;

  std::int32_t min_tokens = 0;
  std::vector<Token> stop_token_ids;  // what min_tokens bans, beside the vocabulary's end tokens
  bool ignore_eos = false;            // bans those tokens for good

  std::int32_t thinking_budget = -1;
  std::vector<Token> thinking_start_tokens;  // empty: the output starts inside the thinking
  std::vector<Token> thinking_end_tokens;

  // What a front end should report. They never change the token.
  std::optional<std::int32_t> n_probs;
  bool post_sampling_probs = false;

  // The settings that are newer than these members, where they have been set.
  std::map<std::string, SettingValue, std::less<>> others;

  // These reach every setting, by any of its names. A value replaces the old one. They throw Error
  // for an unknown name or a value of the wrong form; Request checks the ranges.
  [[nodiscard]] SettingValue get(std::string_view name) const;
  Settings& set(std::string_view name, double value);
  Settings& set_json(std::string_view name, std::string_view value,
                     const Vocabulary* vocabulary = nullptr);

  // What parse_settings read and did not apply: the fields that it left to the caller, and the
  // settings that `do_sample: false` turned off. Request reports both.
  std::vector<std::string> passed_over;
  std::vector<std::string> overruled;
};

struct ParseOptions {
  // A second request. Each setting that it gives replaces the first's, under any of its names.
  std::string_view overrides;
  // Fields that the caller applies itself, such as "response_format". They are passed over, whether
  // or not tokendraw knows them.
  std::vector<std::string> handled;
};

// Reads a request in JSON or YAML, and converts a front end's units to ours (docs/presets.md).
// Fields that hold text need the vocabulary. Throws one Error for all that is wrong.
TOKENDRAW_API Settings parse_settings(std::string_view json, const Vocabulary* vocabulary = nullptr,
                                      const ParseOptions& options = {});

// The manual's name for a field of a request, given any alias or spelling of it. Empty where the
// name is unknown.
TOKENDRAW_API std::string_view canonical_name(std::string_view name);

}  // namespace tokendraw
