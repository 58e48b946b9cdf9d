// The one table of settings. Parsing, validation and the nearest-name message all read it.
#pragma once

#include <array>
#include <limits>
#include <variant>

#include "tokendraw/settings.h"

namespace tokendraw {

template <class... Types>
using MemberOfType = std::variant<Types Settings::*...>;

using Member =
    MemberOfType<bool, std::int32_t, float, double, Dialect, DryRule, std::optional<bool>,
                 std::optional<std::int32_t>, std::optional<std::uint64_t>, std::vector<Token>,
                 std::optional<std::vector<Token>>, std::vector<std::vector<Token>>,
                 std::vector<LogitBias>, std::optional<std::vector<Stage>>,
                 std::optional<std::vector<std::string>>>;

// Both ends are allowed. It applies to numbers; token ids are held to the vocabulary.
struct Range {
  static constexpr double kUnbounded = std::numeric_limits<double>::max();
  double low = -kUnbounded;
  double high = kUnbounded;
};

inline constexpr Range kAny{};
inline constexpr Range kFraction{0, 1};
inline constexpr Range kNotNegative{0};
inline constexpr Range kPositive{std::numeric_limits<float>::denorm_min()};
inline constexpr Range kFromMinusOne{-1};

struct Field {
  std::string_view name;
  Member member;
  Range range = kAny;
  std::array<std::string_view, 4> aliases{};
};

inline constexpr auto kFields = std::to_array<Field>({
    {"dialect", &Settings::dialect},
    {"samplers", &Settings::samplers},
    {"seed", &Settings::seed},

    {"temperature", &Settings::temperature, kAny, {"temp"}},
    {"top_k", &Settings::top_k},
    {"top_p", &Settings::top_p, kFraction},
    {"min_p", &Settings::min_p, kFraction},
    {"min_keep", &Settings::min_keep, kNotNegative, {"min_tokens_to_keep"}},

    {"typical_p", &Settings::typical_p, kFraction, {"typ_p", "typical"}},
    {"top_n_sigma", &Settings::top_n_sigma, kAny, {"nsigma"}},
    {"top_a", &Settings::top_a, kFraction},
    {"tfs_z", &Settings::tfs_z, kFraction, {"tfs"}},
    {"epsilon_cutoff", &Settings::epsilon_cutoff, kFraction},
    {"eta_cutoff", &Settings::eta_cutoff, kFraction},
    {"top_h", &Settings::top_h, kFraction},
    {"p_less", &Settings::p_less},

    {"xtc_probability", &Settings::xtc_probability, kFraction},
    {"xtc_threshold", &Settings::xtc_threshold, kFraction},
    {"xtc_protected_tokens", &Settings::xtc_protected_tokens, kAny, {"xtc_special_tokens"}},

    {"dynatemp_range", &Settings::dynatemp_range, kNotNegative},
    {"dynatemp_exponent", &Settings::dynatemp_exponent, kNotNegative},
    {"smoothing_factor", &Settings::smoothing_factor, kNotNegative},
    {"smoothing_curve", &Settings::smoothing_curve, {1, 10}},

    {"mirostat", &Settings::mirostat, {0, 2}, {"mirostat_mode"}},
    {"mirostat_tau", &Settings::mirostat_tau, kNotNegative},
    {"mirostat_eta", &Settings::mirostat_eta, kNotNegative},
    {"adaptive_target", &Settings::adaptive_target, {-Range::kUnbounded, 1}},
    {"adaptive_decay", &Settings::adaptive_decay, {0, 0.99F}},

    {"repeat_penalty", &Settings::repeat_penalty, kPositive, {"repetition_penalty"}},
    {"frequency_penalty", &Settings::frequency_penalty},
    {"presence_penalty", &Settings::presence_penalty},
    {"repeat_last_n", &Settings::repeat_last_n, kFromMinusOne, {"penalty_last_n"}},
    {"penalize_prompt", &Settings::penalize_prompt},

    {"dry_multiplier", &Settings::dry_multiplier},
    {"dry_base", &Settings::dry_base},
    {"dry_allowed_length", &Settings::dry_allowed_length, kNotNegative},
    {"dry_penalty_last_n", &Settings::dry_penalty_last_n, kFromMinusOne},
    {"dry_rule", &Settings::dry_rule},
    {"dry_penalize_prompt", &Settings::dry_penalize_prompt},
    {"dry_sequence_breakers", &Settings::dry_sequence_breakers},
    {"dry_breaker_ids", &Settings::dry_breaker_ids},

    {"logit_bias", &Settings::logit_bias},
    {"allowed_token_ids", &Settings::allowed_token_ids},
    {"bad_words_ids", &Settings::bad_words_ids},

    {"no_repeat_ngram_size", &Settings::no_repeat_ngram_size, kNotNegative},
    {"no_repeat_ngram_window", &Settings::no_repeat_ngram_window, kFromMinusOne},
    {"no_repeat_ngram_exempt_tokens", &Settings::no_repeat_ngram_exempt_tokens},

    {"min_tokens", &Settings::min_tokens, kNotNegative, {"min_new_tokens"}},
    {"stop_token_ids", &Settings::stop_token_ids},
    {"ignore_eos", &Settings::ignore_eos},

    {"thinking_budget",
     &Settings::thinking_budget,
     kFromMinusOne,
     {"reasoning_budget_tokens", "reasoning_budget", "thinking_budget_tokens",
      "thinking_token_budget"}},
    {"thinking_start_tokens", &Settings::thinking_start_tokens},
    {"thinking_end_tokens", &Settings::thinking_end_tokens},

    {"n_probs", &Settings::n_probs, kFromMinusOne, {"top_logprobs"}},
    {"post_sampling_probs", &Settings::post_sampling_probs},
});

}  // namespace tokendraw
