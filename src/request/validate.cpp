#include <algorithm>
#include <cmath>
#include <sstream>

#include "request/document.h"
#include "request/registry.h"
#include "request/resolve.h"

namespace tokendraw {
namespace {

template <class... Parts>
[[noreturn]] void refuse_with(std::string_view field, const Parts&... parts) {
  std::ostringstream message;
  message.imbue(std::locale::classic());
  (message << ... << parts);
  refuse(field, message.str());
}

// Holds a value of any type to its field's range, or to the vocabulary.
class FieldCheck {
 public:
  FieldCheck(const SettingSpec& field, std::int32_t n_vocab)
      : name_(field.name), range_(field.range), n_vocab_(n_vocab) {}

  template <class T>
    requires std::is_arithmetic_v<T>
  void operator()(T number) const {
    const auto value = static_cast<double>(number);
    if (!std::isfinite(value)) refuse_with(name_, "must be finite, not ", number);
    if (value >= range_.low && value <= range_.high) return;
    if (range_.low == kPositive.low) refuse_with(name_, "must be above 0, not ", number);
    if (range_.high == ValueRange().high)
      refuse_with(name_, "must be at least ", range_.low, ", not ", number);
    if (range_.low == ValueRange().low)
      refuse_with(name_, "must be at most ", range_.high, ", not ", number);
    refuse_with(name_, "must be from ", range_.low, " to ", range_.high, ", not ", number);
  }

  template <class T>
  void operator()(const std::optional<T>& value) const {
    if (value) (*this)(*value);
  }

  void operator()(Dialect dialect) const { check_enumerator(dialect, std::end(kDialects)[-1]); }
  void operator()(DryRule rule) const { check_enumerator(rule, DryRule::mlxcel); }

  void operator()(const std::vector<Token>& tokens) const {
    check_size(tokens.size(), kMaxListedTokens, "tokens");
    for (const Token token : tokens) check_token(token);
  }

  void operator()(const std::vector<std::vector<Token>>& sequences) const {
    check_size(sequences.size(), kMaxPhrases, "sequences");
    std::size_t n_tokens = 0;
    for (const std::vector<Token>& tokens : sequences) {
      if (tokens.empty()) refuse_with(name_, "holds an empty token sequence");
      check_size(tokens.size(), kMaxPhraseTokens, "tokens in one sequence");
      check_size(n_tokens += tokens.size(), kMaxPhrasesTokens, "tokens");
      (*this)(tokens);
    }
  }

  void operator()(const std::vector<LogitBias>& biases) const {
    check_size(biases.size(), kMaxListedTokens, "entries");
    for (const auto [token, bias] : biases) {
      check_token(token);
      if (std::isnan(bias)) refuse_with(name_, "the bias of token ", token, " is NaN");
    }
  }

  void operator()(const std::vector<SequenceBias>& biases) const {
    std::vector<std::vector<Token>> sequences;
    for (const auto& [tokens, bias] : biases) {
      if (std::isnan(bias)) refuse_with(name_, "holds a bias that is NaN");
      sequences.push_back(tokens);
    }
    (*this)(sequences);
  }

  void operator()(const std::vector<ForcedToken>& forced) const {
    check_size(forced.size(), kMaxForcedTokens, "entries");
    for (const auto [position, token] : forced) {
      if (position < 0) refuse_with(name_, "a position must be at least 0, not ", position);
      check_token(token);
    }
  }

  void operator()(const std::vector<std::string>& texts) const {
    const bool has_range = range_.high != ValueRange().high;
    check_size(texts.size(), has_range ? static_cast<std::size_t>(range_.high) : kMaxBreakerStrings,
               "strings");
    std::size_t n_bytes = 0;
    for (const std::string& text : texts) {
      if (has_range && text.empty()) refuse_with(name_, "holds an empty string");
      check_size(text.size(), kMaxStringBytes, "bytes in one string");
      check_size(n_bytes += text.size(), kMaxTextBytes, "bytes");
    }
  }

  void operator()(const LoopDetection& loops) const {
    const auto check = [&](const char* field, int value, int low, int high) {
      if (value < low || value > high)
        refuse_with(name_, field, " must be from ", low, " to ", high, ", not ", value);
    };
    check("max_pattern_size", loops.max_pattern_size, 0, kMaxLoopPeriod);
    check("min_pattern_size", loops.min_pattern_size, 0, loops.max_pattern_size);
    check("min_count", loops.min_count, loops.max_pattern_size > 0 ? 2 : 0, kMaxLoopCount);
    check("action", static_cast<int>(loops.action), 0, static_cast<int>(LoopAction::report));
  }

  // They are checked when they are applied.
  void operator()(const Overrides& /*overrides*/) const {}

  void operator()(const std::vector<Stage>& stages) const {
    check_size(stages.size(), kMaxListedStages, "stages");
    for (const Stage stage : stages) {
      check_enumerator(stage, stage_infos().back().stage);
      if (info_of(stage).position == Position::first) {
        refuse_with(name_, name_of(stage), " always runs first, so the list cannot place it");
      }
    }
  }

 private:
  void check_size(std::size_t size, std::size_t limit, const char* what) const {
    if (size > limit) refuse_with(name_, "holds more than ", limit, " ", what);
  }

  template <class Enum>
  void check_enumerator(Enum value, Enum last) const {
    if (value > last) refuse_with(name_, static_cast<int>(value), " is not one of its values");
  }

  void check_token(Token token) const {
    if (n_vocab_ != kUnknownVocabulary && (token < 0 || token >= n_vocab_)) {
      refuse_with(name_, "token ", token, " is outside the vocabulary of ", n_vocab_, " tokens");
    }
  }

  std::string_view name_;
  ValueRange range_;
  std::int32_t n_vocab_;
};

}  // namespace

void check_ranges(const Settings& settings, std::int32_t n_vocab, Problems& problems) {
  for (const RegisteredSetting& setting : Registry::instance().settings) {
    if (!setting.is_member() && settings.others.empty()) continue;
    problems.attempt(setting.name, [&] { setting.visit(settings, FieldCheck(setting, n_vocab)); });
  }
}

void validate(const Settings& settings, std::int32_t n_vocab) {
  if (n_vocab < 1 || n_vocab > kMaxVocabulary) {
    refuse_with("n_vocab", "must be from 1 to ", kMaxVocabulary, ", not ", n_vocab);
  }
  const Registry& registry = Registry::instance();
  for (const auto& [name, value] : settings.others) {
    const RegisteredSetting* known = registry.find_setting(name);
    // The first alternatives of a place are the members, and then come the types in order.
    if (known == nullptr || known->name != name ||
        known->place.index() != std::variant_size_v<SettingValue> + value.index()) {
      refuse("others",
             shown(name) + " does not belong there, or has another type; use Settings::set");
    }
  }
  Problems problems;
  check_ranges(settings, n_vocab, problems);
  problems.throw_if_any();
}

}  // namespace tokendraw
