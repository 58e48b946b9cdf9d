// Sorts a request's fields into settings, translations, refusals and fields to pass over.
#include <cmath>
#include <list>
#include <set>

#include "numeric/standard_floats.h"
#include "request/dictionary.h"
#include "request/front_ends.h"
#include "request/resolve.h"
#include "stages/limits.h"

namespace tokendraw {
namespace {

bool is_neutral(const LackingField& field, const Json& given) {
  // Some engines call their prompt `text`.
  if (field.name == "text" && !given.is_object()) return true;
  const Json::json_pointer member(std::string(given.is_object() ? field.member : ""));
  if (!given.contains(member)) return given.empty() || field.name == "text";
  const Json& value = given.at(member);
  if (value.is_string() ? value.get<std::string_view>().empty() : value.empty()) return true;
  const Document neutral(field.neutral);
  return std::find(neutral.root().begin(), neutral.root().end(), value) != neutral.root().end();
}

std::size_t most_items_in(std::string_view field) {
  if (std::ranges::count(kOrderFields, field) > 0) return kMaxListedStages;
  return field.starts_with("bad_words") || field.starts_with("dry_") || field == "banned_strings"
             ? kMaxPhrases
             : SIZE_MAX;
}

// Strings wait for the vocabulary's cache; ids and arrays of ids are ready as they are.
void read_breakers(const Value& value, Settings& settings) {
  auto& strings = settings.dry_sequence_breakers.emplace();
  value.each_item([&](const Value& breaker) {
    if (breaker.json().is_string()) {
      strings.push_back(breaker.text());
    } else {
      breaker.read(settings.dry_breaker_ids.emplace_back());
    }
  });
}

// A thinking marker that is given as one text is also a tag, which is found however it is spelt.
void read_marker_as_tag(const Value& value, std::string_view setting, Settings& settings) {
  if (setting != "thinking_start_tokens" && setting != "thinking_end_tokens") return;
  const Json& json = value.json();
  if (!(json.is_array() && json.size() == 1 ? json[0] : json).is_string()) return;
  const char* tags =
      setting == "thinking_start_tokens" ? "thinking_start_tags" : "thinking_end_tags";
  value.read(texts_in(settings, tags));
}

// Lists are added to, since one field can fill another.
void read(const Value& value, const RegisteredSetting& setting, Settings& settings) {
  setting.visit(settings, [&]<class T>(T& place) {
    if constexpr (std::is_same_v<T, decltype(Settings::dry_sequence_breakers)>) {
      read_breakers(value, settings);
    } else if constexpr (std::is_same_v<T, decltype(Settings::seed)>) {
      if (setting.is_secret) {
        place = value.secret_key();
      } else {
        value.read(place);
      }
    } else {
      value.read(place);
    }
  });
  read_marker_as_tag(value, setting.name, settings);
}

// A sequence of one token needs no history, so it joins logit_bias.
void move_single_biases(Settings& settings) {
  const auto found = settings.others.find("sequence_bias");
  if (found == settings.others.end()) return;
  auto& biases = std::get<std::vector<SequenceBias>>(found->second);
  const auto is_single = [](const SequenceBias& entry) { return entry.tokens.size() == 1; };
  for (const SequenceBias& entry : biases) {
    if (is_single(entry)) settings.logit_bias.push_back({entry.tokens[0], entry.bias});
  }
  std::erase_if(biases, is_single);
}

const RegisteredSetting& setting_named(std::string_view name) {
  const RegisteredSetting* setting = Registry::instance().find_setting(name);
  if (setting != nullptr) return *setting;
  if (Dictionary::instance().find(name) != nullptr)
    refuse(name, "is a field of a JSON request, and no setting");
  throw Error(Dictionary::instance().unknown(name));
}

class Parser {
 public:
  Parser(const Vocabulary* vocabulary, const std::vector<std::string>& handled)
      : tokenizer_(vocabulary) {
    for (const std::string& name : handled) handled_.insert(identity_of(name));
  }

  // Each field replaces what an earlier request gave for the same setting.
  void add_request(std::string_view text) {
    const Syntax syntax = syntax_of(text);
    const Json& root =
        documents_
            .emplace_back(
                text, [this](std::string_view key) { return intake_of(key); }, syntax)
            .root();
    if (!root.is_object())
      throw Error("the request must be a JSON object or a YAML mapping, not " + shown(root));
    if (documents_.size() == 1) given_.is_yaml = syntax == Syntax::yaml;
    auto earlier = std::exchange(given_.values, {});
    collect(root);
    // `logprobs` is another way to give the count.
    if (given_.has("n_probs")) earlier.erase("logprobs");
    const Value* logprobs = given_.find("logprobs");
    if (logprobs != nullptr && logprobs->json() != true) earlier.erase("n_probs");
    given_.had_several_orders |= given_.n_orders() > 1;
    if (given_.n_orders() > 0) {
      for (const std::string_view name : kOrderFields) earlier.erase(name);
    }
    given_.values.merge(earlier);
  }

  [[nodiscard]] Settings settings(std::int32_t n_vocab) {
    Settings settings{.passed_over = passed_over_};
    for (const auto& given : given_.values) {
      const Dictionary::Entry& entry = *Dictionary::instance().find(given.first);
      const Value& value = given.second;
      if (const auto* setting = entry.as<RegisteredSetting>()) {
        problems_.attempt(value.field(), [&] { read(value, *setting, settings); });
      } else if (const auto* lacking = entry.as<LackingField>()) {
        check_neutral(*lacking, value);
      }
    }
    read_front_end(given_, settings, problems_);
    for (const TranslatedField& field : translated_fields()) {
      if (const Value* value = given_.find(field.name))
        problems_.attempt(field.name, [&] { field.apply(*value, settings); });
    }
    move_single_biases(settings);
    // Ranges are Request's to check, but it will never see these settings.
    if (problems_.any()) check_ranges(settings, n_vocab, problems_);
    problems_.throw_if_any();
    return settings;
  }

  // Replaces those of `first`'s settings that the requests give.
  [[nodiscard]] Settings over(const Settings& first, std::int32_t n_vocab) {
    const Settings given = settings(n_vocab);
    if (!given.passed_over.empty())
      throw Error(shown(given.passed_over[0]) + " is no sampling setting");
    Settings result = first;
    for (const RegisteredSetting& setting : Registry::instance().settings) {
      if (!given_.has(setting.name) && !setting.is_set(given)) continue;
      const SettingValue value = given.get(setting.name);
      if (holds_throughout(*setting.info) && value != first.get(setting.name))
        refuse(setting.name, "holds for the whole request");
      setting.visit(result, [&]<class T>(T& place) { place = std::get<T>(value); });
    }
    // It also turns off settings that are inherited.
    if (const Value* samples = given_.find("do_sample"))
      std::ranges::find(translated_fields(), "do_sample", &TranslatedField::name)
          ->apply(*samples, result);
    return result;
  }

 private:
  static bool holds_throughout(const SettingInfo& info) {
    return info.section == "thinking" || info.section == "reporting" ||
           info.section == "watermark" || info.name == "dialect" || info.name == "seed" ||
           info.name == "banned_strings_margin";
  }

  void check_neutral(const LackingField& field, const Value& value) {
    if (is_neutral(field, value.json())) return;
    problems_.add(field.name,
                  std::string(field.name) + ": tokendraw lacks this sampling setting, so " +
                      shown(value.json()) + " cannot be applied",
                  std::string(field.advice) + "; a caller that applies it can list it as handled");
  }

  // What all the names of one field have in common.
  static std::string identity_of(std::string_view key) {
    const std::string_view known = canonical_name(key);
    return folded(known.empty() ? key : known);
  }

  [[nodiscard]] bool is_handled(std::string_view key) const {
    return !handled_.empty() && handled_.contains(identity_of(key));
  }

  [[nodiscard]] Intake intake_of(std::string_view key) const {
    const Dictionary::Entry* entry = Dictionary::instance().find(key);
    if (is_handled(key)) return {Intake::skip};
    // An unknown field is refused later, unless it is null.
    if (entry == nullptr || std::holds_alternative<Unrelated>(entry->meaning))
      return {Intake::skip};
    if (std::holds_alternative<Nested>(entry->meaning)) return {Intake::nested};
    return {Intake::keep, most_items_in(entry->canonical())};
  }

  void collect(const Json& object) {
    for (const auto& [key, json] : object.items()) {
      if (json.is_null()) continue;
      const Dictionary::Entry* entry = Dictionary::instance().find(key);
      const Intake intake = intake_of(key);
      if (entry == nullptr && !is_handled(key)) {
        problems_.add(shown(key), Dictionary::instance().unknown(key));
        continue;
      }
      if (entry != nullptr && !is_handled(key)) given_.names.insert(entry->name);
      if (intake.kind == Intake::skip) {
        pass_over(key);
        continue;
      }
      const Value value(entry->name, json, &tokenizer_);
      if (const auto* field = entry->as<FrontEndField>();
          field != nullptr && field->is_passed_over) {
        pass_over(key);
        given_.values.emplace(field->name, value);
      } else if (intake.kind == Intake::keep) {
        note(*entry, value);
      } else if (json.is_object()) {
        collect(json);
      } else {
        problems_.attempt(entry->name, [&] { value.refuse("an object"); });
      }
    }
  }

  void pass_over(const std::string& key) {
    if (std::ranges::count(passed_over_, key) == 0) passed_over_.push_back(key);
  }

  void note(const Dictionary::Entry& entry, const Value& value) {
    const Value& first = given_.values.emplace(entry.canonical(), value).first->second;
    if (first.json() == value.json()) return;
    if (const auto* setting = entry.as<RegisteredSetting>();
        setting != nullptr && setting->is_secret) {
      return problems_.add(value.field(), std::string(value.field()) + ": two keys are given");
    }
    problems_.add(value.field(), std::string(first.field()) + " is " + shown(first.json()) +
                                     " but " + std::string(value.field()) +
                                     ", the same setting, is " + shown(value.json()));
  }

  LimitedTokenizer tokenizer_;
  std::set<std::string> handled_;
  std::list<Document> documents_;
  GivenFields given_;
  Problems problems_;
  std::vector<std::string> passed_over_;
};

}  // namespace

Settings parse_settings_for(std::int32_t n_vocab, std::string_view text,
                            const Vocabulary* vocabulary, const ParseOptions& options) {
  const StandardFloats standard;
  Parser parser(vocabulary, options.handled);
  parser.add_request(text);
  if (!options.overrides.empty()) parser.add_request(options.overrides);
  return parser.settings(n_vocab);
}

Settings parse_settings(std::string_view json, const Vocabulary* vocabulary,
                        const ParseOptions& options) {
  return parse_settings_for(kUnknownVocabulary, json, vocabulary, options);
}

Settings post_thinking_of(const Settings& settings, std::int32_t n_vocab,
                          const Vocabulary* vocabulary) {
  const StandardFloats standard;
  Parser parser(vocabulary, {});
  parser.add_request(R"({"dialect": ")" + std::string(name_of(settings.dialect)) + "\"}");
  parser.add_request(std::get<Overrides>(settings.get("post_thinking")).json);
  Settings later = parser.over(settings, n_vocab);
  later.others.erase("post_thinking");
  later.thinking_budget = -1;
  return later;
}

SettingValue Settings::get(std::string_view name) const {
  SettingValue copy;
  setting_named(name).visit(*this, [&]<class T>(const T& value) { copy.emplace<T>(value); });
  return copy;
}

Settings& Settings::set(std::string_view name, double value) {
  if (!std::isfinite(value)) refuse(setting_named(name).name, "must be finite");
  // A key takes no fraction, so it must not be written as one.
  const bool is_whole = value == std::floor(value) && std::abs(value) <= 0x1p53;
  const bool is_key = is_whole && setting_named(name).is_secret;
  return set_json(name, is_key ? std::to_string(static_cast<i64>(value)) : Json(value).dump());
}

Settings& Settings::set_json(std::string_view name, std::string_view value,
                             const Vocabulary* vocabulary) {
  const StandardFloats standard;
  const RegisteredSetting& setting = setting_named(name);
  const Document document(value);
  LimitedTokenizer tokenizer(vocabulary);
  Settings changed = *this;
  setting.visit(changed,
                [&]<class T>(T& place) { place = std::get<T>(setting.info->default_value); });
  if (!document.root().is_null())
    read({setting.name, document.root(), &tokenizer}, setting, changed);
  std::erase(changed.overruled, setting.name);
  return *this = std::move(changed);
}

std::string_view canonical_name(std::string_view name) {
  const Dictionary::Entry* entry = Dictionary::instance().find(name);
  return entry != nullptr ? entry->canonical() : std::string_view();
}

}  // namespace tokendraw
