// Sorts a request's fields into settings, translations, refusals and fields to pass over.
#include <map>
#include <unordered_map>

#include "request/fields.h"
#include "request/foreign_fields.h"
#include "request/names.h"
#include "request/translated_fields.h"

namespace tokendraw {
namespace {

struct Unrelated {};
struct Nested {};  // an object that holds more of the request

using Meaning =
    std::variant<const Field*, const TranslatedField*, const LackingField*, Nested, Unrelated>;

class Dictionary {
 public:
  struct Entry {
    std::string_view name;
    Meaning meaning;
  };

  Dictionary() {
    for (const Field& field : kFields) add(field.name, &field);
    for (const Field& field : kFields) {
      for (const std::string_view alias : field.aliases) add(alias, &field);
    }
    for (const TranslatedField& field : translated_fields()) add(field.name, &field);
    for (const LackingField& field : kLackingFields) add(field.name, &field);
    for (const char* name : {"extra_body", "extra_args", "vllm_xargs"}) add(name, Nested{});
    for (const std::string_view name : kUnrelatedFields) add(name, Unrelated{});
  }

  [[nodiscard]] const Entry& at(std::string_view key) const {
    if (key.starts_with("speculative.")) key = "speculative";
    const auto found = entries_.find(folded(key));
    if (found != entries_.end()) return found->second;
    throw Error("unknown setting " + shown(key) + "; the nearest known name is " +
                std::string(nearest_name(key, names_)));
  }

 private:
  void add(std::string_view name, Meaning meaning) {
    if (name.empty()) return;
    entries_.emplace(folded(name), Entry{name, meaning});
    names_.push_back(name);
  }

  std::unordered_map<std::string, Entry> entries_;
  std::vector<std::string_view> names_;
};

void refuse_unless_neutral(const LackingField& field, const Json& value) {
  const bool empty = value.is_string() ? value.get<std::string_view>().empty() : value.empty();
  if (empty || value == Document(field.neutral).root()) return;
  throw Error(std::string(field.name) + ": tokendraw lacks this sampling setting, so " +
              shown(value) + " cannot be applied" + std::string(field.advice));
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

class Parser {
 public:
  explicit Parser(const Vocabulary* vocabulary) : vocabulary_(vocabulary) {}

  void collect(const Json& object) {
    static const Dictionary dictionary;
    for (const auto& [key, json] : object.items()) {
      if (json.is_null()) continue;
      const auto& [name, meaning] = dictionary.at(key);
      const Value value(name, json, vocabulary_);
      if (const auto* field = std::get_if<const Field*>(&meaning)) {
        note(plain_, *field, value);
      } else if (const auto* translated = std::get_if<const TranslatedField*>(&meaning)) {
        note(translated_, *translated, value);
      } else if (const auto* lacking = std::get_if<const LackingField*>(&meaning)) {
        refuse_unless_neutral(**lacking, json);
      } else if (std::holds_alternative<Nested>(meaning)) {
        if (!json.is_object()) value.refuse("an object");
        collect(json);
      }
    }
  }

  [[nodiscard]] Settings settings() const {
    Settings settings;
    for (const auto& [field, given] : plain_) {
      const Value& value = given;
      std::visit([&](auto member) { read(value, settings, member); }, field->member);
    }
    for (const auto& [field, value] : translated_) field->apply(value, settings);
    return settings;
  }

 private:
  template <class Key>
  static void note(std::map<Key, Value>& given, Key field, const Value& value) {
    const Value& first = given.emplace(field, value).first->second;
    if (first.json() == value.json()) return;
    throw Error(std::string(first.field()) + " is " + shown(first.json()) + " but " +
                std::string(value.field()) + ", the same setting, is " + shown(value.json()));
  }

  template <class T>
  static void read(const Value& value, Settings& settings, T Settings::* member) {
    if constexpr (std::is_same_v<T, decltype(Settings::dry_sequence_breakers)>) {
      read_breakers(value, settings);
    } else {
      value.read(settings.*member);
    }
  }

  const Vocabulary* vocabulary_;
  std::map<const Field*, Value> plain_;
  std::map<const TranslatedField*, Value> translated_;
};

}  // namespace

Settings parse_settings(std::string_view json, const Vocabulary* vocabulary) {
  const Document document(json);
  if (!document.root().is_object()) {
    throw Error("the request must be a JSON object, not " + shown(document.root()));
  }
  Parser parser(vocabulary);
  parser.collect(document.root());
  return parser.settings();
}

}  // namespace tokendraw
