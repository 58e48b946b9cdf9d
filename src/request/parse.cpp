// Sorts a request's fields into settings, translations, refusals and fields to pass over.
#include <cmath>
#include <list>
#include <map>
#include <set>
#include <unordered_map>

#include "numeric/standard_floats.h"
#include "request/foreign_fields.h"
#include "request/names.h"
#include "request/registry.h"
#include "request/translated_fields.h"
#include "stages/limits.h"

namespace tokendraw {
namespace {

struct Unrelated {};
struct Nested {};  // an object that holds more of the request

using Meaning = std::variant<const RegisteredSetting*, const TranslatedField*, const LackingField*,
                             Nested, Unrelated>;

class Dictionary {
 public:
  struct Entry {
    std::string_view name;
    Meaning meaning;

    [[nodiscard]] std::string_view canonical() const {
      const auto* field = std::get_if<const RegisteredSetting*>(&meaning);
      return field != nullptr ? (*field)->name : name;
    }
  };

  Dictionary() {
    for (const RegisteredSetting& setting : Registry::instance().settings) {
      add(setting.name, &setting);
      for (const std::string_view alias : setting.aliases) add(alias, &setting);
    }
    for (const TranslatedField& field : translated_fields()) add(field.name, &field);
    for (const LackingField& field : kLackingFields) add(field.name, &field);
    for (const char* name : {"extra_body", "extra_args", "vllm_xargs"}) add(name, Nested{});
    for (const std::string_view name : kUnrelatedFields) add(name, Unrelated{});
  }

  static const Dictionary& instance() {
    static const Dictionary dictionary;
    return dictionary;
  }

  [[nodiscard]] const Entry* find(std::string_view key) const {
    if (key.starts_with("speculative.")) key = "speculative";
    const auto found = entries_.find(folded(key));
    return found != entries_.end() ? &found->second : nullptr;
  }

  [[noreturn]] void refuse(std::string_view key) const {
    throw Error("unknown setting " + shown(key) + "; the nearest known name is " +
                std::string(nearest_name(key, names_)));
  }

 private:
  void add(std::string_view name, Meaning meaning) {
    entries_.emplace(folded(name), Entry{name, meaning});
    names_.push_back(name);
  }

  std::unordered_map<std::string, Entry> entries_;
  std::vector<std::string_view> names_;
};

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
  if (field == "samplers") return kMaxListedStages;
  return field.starts_with("bad_words") || field.starts_with("dry_") ? kMaxPhrases : SIZE_MAX;
}

// Strings wait for the vocabulary's cache; ids and arrays of ids are ready as they are.
void read_breakers(const Value& value, Settings& settings) {
  auto& strings = settings.dry_sequence_breakers.emplace();
  for (const Value& breaker : value.items()) {
    if (breaker.json().is_string()) {
      strings.push_back(breaker.text());
    } else {
      breaker.read(settings.dry_breaker_ids.emplace_back());
    }
  }
}

// Lists are added to, since one field can fill another.
void read(const Value& value, const RegisteredSetting& setting, Settings& settings) {
  setting.visit(settings, [&]<class T>(T& place) {
    if constexpr (std::is_same_v<T, decltype(Settings::dry_sequence_breakers)>) {
      read_breakers(value, settings);
    } else {
      value.read(place);
    }
  });
}

const RegisteredSetting& setting_named(std::string_view name) {
  const RegisteredSetting* setting = Registry::instance().find_setting(name);
  if (setting != nullptr) return *setting;
  if (Dictionary::instance().find(name) != nullptr)
    refuse(name, "is a field of a JSON request, and no setting");
  Dictionary::instance().refuse(name);
}

class Parser {
 public:
  Parser(const Vocabulary* vocabulary, const std::vector<std::string>& handled)
      : tokenizer_(vocabulary) {
    for (const std::string& name : handled) handled_.insert(identity_of(name));
  }

  // Each field replaces what an earlier request gave for the same setting.
  void add_request(std::string_view json) {
    const Json& root =
        documents_.emplace_back(json, [this](std::string_view key) { return intake_of(key); })
            .root();
    if (!root.is_object()) throw Error("the request must be a JSON object, not " + shown(root));
    Given earlier = std::exchange(given_, {});
    collect(root);
    // `logprobs` is another way to give the count.
    if (given_.contains("n_probs")) earlier.erase("logprobs");
    const auto logprobs = given_.find("logprobs");
    if (logprobs != given_.end() && logprobs->second.value.json() != true) earlier.erase("n_probs");
    given_.merge(earlier);
  }

  [[nodiscard]] Settings settings() const {
    Settings settings{.passed_over = passed_over_};
    for (const auto& [name, given] : given_) {
      const Value& value = given.value;
      if (const auto* field = std::get_if<const RegisteredSetting*>(&given.meaning)) {
        read(value, **field, settings);
      } else if (const auto* lacking = std::get_if<const LackingField*>(&given.meaning)) {
        if (is_neutral(**lacking, value.json())) continue;
        throw Error(std::string(name) + ": tokendraw lacks this sampling setting, so " +
                    shown(value.json()) + " cannot be applied" + std::string((*lacking)->advice) +
                    "; a caller that applies it can list it as handled");
      }
    }
    for (const TranslatedField& field : translated_fields()) {
      const auto given = given_.find(field.name);
      if (given != given_.end()) field.apply(given->second.value, settings);
    }
    return settings;
  }

 private:
  struct GivenField {
    Meaning meaning;
    Value value;
  };
  using Given = std::map<std::string_view, GivenField>;  // by canonical name

  // What all the names of one field have in common.
  static std::string identity_of(std::string_view key) {
    const std::string_view known = canonical_name(key);
    return folded(known.empty() ? key : known);
  }

  [[nodiscard]] Intake intake_of(std::string_view key) const {
    const Dictionary::Entry* entry = Dictionary::instance().find(key);
    if (!handled_.empty() && handled_.contains(identity_of(key))) return {Intake::skip};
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
      if (entry == nullptr && !handled_.contains(folded(key))) Dictionary::instance().refuse(key);
      if (intake.kind == Intake::skip) {
        if (std::ranges::count(passed_over_, key) == 0) passed_over_.push_back(key);
        continue;
      }
      const Value value(entry->name, json, &tokenizer_);
      if (intake.kind == Intake::keep) {
        note(*entry, value);
      } else {
        if (!json.is_object()) value.refuse("an object");
        collect(json);
      }
    }
  }

  void note(const Dictionary::Entry& entry, const Value& value) {
    const Value& first =
        given_.emplace(entry.canonical(), GivenField{entry.meaning, value}).first->second.value;
    if (first.json() == value.json()) return;
    throw Error(std::string(first.field()) + " is " + shown(first.json()) + " but " +
                std::string(value.field()) + ", the same setting, is " + shown(value.json()));
  }

  LimitedTokenizer tokenizer_;
  std::set<std::string> handled_;
  std::list<Document> documents_;
  Given given_;
  std::vector<std::string> passed_over_;
};

}  // namespace

Settings parse_settings(std::string_view json, const Vocabulary* vocabulary,
                        const ParseOptions& options) {
  const StandardFloats standard;
  Parser parser(vocabulary, options.handled);
  parser.add_request(json);
  if (!options.overrides.empty()) parser.add_request(options.overrides);
  return parser.settings();
}

SettingValue Settings::get(std::string_view name) const {
  SettingValue copy;
  setting_named(name).visit(*this, [&]<class T>(const T& value) { copy.emplace<T>(value); });
  return copy;
}

Settings& Settings::set(std::string_view name, double value) {
  if (!std::isfinite(value)) refuse(setting_named(name).name, "must be finite");
  return set_json(name, Json(value).dump());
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
