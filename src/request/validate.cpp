#include <algorithm>
#include <cmath>
#include <sstream>

#include "request/fields.h"
#include "request/limits.h"
#include "request/resolve.h"

namespace tokendraw {
namespace {

template <class... Parts>
[[noreturn]] void refuse(std::string_view field, const Parts&... parts) {
  std::ostringstream message;
  message.imbue(std::locale::classic());
  ((message << field << ": ") << ... << parts);
  throw Error(message.str());
}

// Holds a value of any type to its field's range, or to the vocabulary.
class FieldCheck {
 public:
  FieldCheck(const Field& field, std::int32_t n_vocab)
      : name_(field.name), range_(field.range), n_vocab_(n_vocab) {}

  template <class T>
    requires std::is_arithmetic_v<T>
  void operator()(T number) const {
    const auto value = static_cast<double>(number);
    if (!std::isfinite(value)) refuse(name_, "must be finite, not ", number);
    if (value >= range_.low && value <= range_.high) return;
    if (range_.low == kPositive.low) refuse(name_, "must be above 0, not ", number);
    if (range_.high == kAny.high) refuse(name_, "must be at least ", range_.low, ", not ", number);
    if (range_.low == kAny.low) refuse(name_, "must be at most ", range_.high, ", not ", number);
    refuse(name_, "must be from ", range_.low, " to ", range_.high, ", not ", number);
  }

  template <class T>
  void operator()(const std::optional<T>& value) const {
    if (value) (*this)(*value);
  }

  void operator()(Dialect dialect) const { check_enumerator(dialect, Dialect::transformers); }
  void operator()(DryRule rule) const { check_enumerator(rule, DryRule::mlxcel); }

  void operator()(const std::vector<Token>& tokens) const {
    check_size(tokens.size(), kMaxListedTokens, "tokens");
    for (const Token token : tokens) check_token(token);
  }

  void operator()(const std::vector<std::vector<Token>>& sequences) const {
    check_size(sequences.size(), kMaxPhrases, "sequences");
    std::size_t n_tokens = 0;
    for (const std::vector<Token>& tokens : sequences) {
      if (tokens.empty()) refuse(name_, "holds an empty token sequence");
      check_size(tokens.size(), kMaxPhraseTokens, "tokens in one sequence");
      check_size(n_tokens += tokens.size(), kMaxPhrasesTokens, "tokens");
      (*this)(tokens);
    }
  }

  void operator()(const std::vector<LogitBias>& biases) const {
    check_size(biases.size(), kMaxListedTokens, "entries");
    for (const auto [token, bias] : biases) {
      check_token(token);
      if (std::isnan(bias)) refuse(name_, "the bias of token ", token, " is NaN");
    }
  }

  void operator()(const std::vector<std::string>& breakers) const {
    check_size(breakers.size(), kMaxBreakerStrings, "strings");
    for (const std::string& breaker : breakers) {
      check_size(breaker.size(), kMaxBreakerBytes, "bytes in one string");
    }
  }

  void operator()(const std::vector<Stage>& stages) const {
    check_size(stages.size(), kMaxListedStages, "stages");
    for (const Stage stage : stages) {
      check_enumerator(stage, Stage::adaptive_p);
      if (stage < Stage::penalties) {
        refuse(name_, name_of(stage), " always runs first, so the list cannot place it");
      }
    }
  }

 private:
  void check_size(std::size_t size, std::size_t limit, const char* what) const {
    if (size > limit) refuse(name_, "holds more than ", limit, " ", what);
  }

  template <class Enum>
  void check_enumerator(Enum value, Enum last) const {
    if (value > last) refuse(name_, static_cast<int>(value), " is not one of its values");
  }

  void check_token(Token token) const {
    if (token < 0 || token >= n_vocab_) {
      refuse(name_, "token ", token, " is outside the vocabulary of ", n_vocab_, " tokens");
    }
  }

  std::string_view name_;
  Range range_;
  std::int32_t n_vocab_;
};

void check_markers(const Settings& settings) {
  const auto check = [](std::string_view field, const std::vector<Token>& marker) {
    if (marker.size() <= kMaxPhraseTokens) return;
    refuse(field, "holds a sequence of more than ", kMaxPhraseTokens, " tokens");
  };
  check("thinking_start_tokens", settings.thinking_start_tokens);
  check("thinking_end_tokens", settings.thinking_end_tokens);
}

// A setting whose companion is missing would be dropped in silence.
void check_combinations(const Settings& settings, const Vocabulary* vocabulary) {
  const std::vector<Stage> order = stage_order(settings);
  const auto may_run = [&](Stage stage) { return std::ranges::count(order, stage) > 0; };

  if (settings.mirostat != 0 && settings.adaptive_target >= 0 && may_run(Stage::adaptive_p)) {
    refuse("mirostat", "cannot run together with adaptive_target, as each must be the last stage");
  }
  if (settings.allowed_token_ids && settings.allowed_token_ids->empty()) {
    refuse("allowed_token_ids", "is empty, which allows no token; leave it out to allow all");
  }
  const bool knows_the_end = !settings.stop_token_ids.empty() ||
                             (vocabulary != nullptr && !vocabulary->end_tokens().empty());
  if (!knows_the_end && (settings.min_tokens > 0 || settings.ignore_eos)) {
    refuse(settings.ignore_eos ? "ignore_eos" : "min_tokens",
           "needs stop_token_ids, or a vocabulary that has end tokens");
  }
  if (settings.thinking_budget >= 0 && settings.thinking_end_tokens.empty()) {
    refuse("thinking_budget", "needs thinking_end_tokens");
  }
  const bool dry_runs = settings.dry_multiplier != 0 && settings.dry_base >= 1 &&
                        settings.dry_penalty_last_n != 0 && may_run(Stage::dry);
  const auto& breakers = settings.dry_sequence_breakers;
  if (dry_runs && vocabulary == nullptr && breakers && !breakers->empty()) {
    refuse("dry_sequence_breakers", "strings need a vocabulary; give one, or use token ids");
  }
}

}  // namespace

void validate(const Settings& settings, std::int32_t n_vocab, const Vocabulary* vocabulary) {
  if (n_vocab < 1 || n_vocab > kMaxVocabulary) {
    refuse("n_vocab", "must be from 1 to ", kMaxVocabulary, ", not ", n_vocab);
  }
  for (const Field& field : kFields) {
    std::visit([&](auto member) { FieldCheck(field, n_vocab)(settings.*member); }, field.member);
  }
  check_markers(settings);
  check_combinations(settings, vocabulary);
}

}  // namespace tokendraw
