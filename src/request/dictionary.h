// Every name that a request's field can have, and what it means.
#pragma once

#include <unordered_map>
#include <variant>

#include "request/foreign_fields.h"
#include "request/names.h"
#include "request/registry.h"
#include "request/translated_fields.h"

namespace tokendraw {

struct Unrelated {};
struct Nested {};  // an object that holds more of the request

using Meaning = std::variant<const RegisteredSetting*, const TranslatedField*, const LackingField*,
                             const FrontEndField*, Nested, Unrelated>;

class Dictionary {
 public:
  struct Entry {
    std::string_view name;
    Meaning meaning;

    [[nodiscard]] std::string_view canonical() const {
      if (const auto* setting = as<RegisteredSetting>()) return setting->name;
      const auto* field = as<FrontEndField>();
      return field != nullptr ? field->name : name;
    }

    // Null where it is of another kind.
    template <class Kind>
    [[nodiscard]] const Kind* as() const {
      const auto* held = std::get_if<const Kind*>(&meaning);
      return held != nullptr ? *held : nullptr;
    }
  };

  Dictionary() {
    for (const RegisteredSetting& setting : Registry::instance().settings) {
      add(setting.name, &setting);
      for (const std::string_view alias : setting.aliases) add(alias, &setting);
    }
    for (const TranslatedField& field : translated_fields()) add(field.name, &field);
    for (const LackingField& field : kLackingFields) add(field.name, &field);
    for (const FrontEndField& field : kFrontEndFields) {
      add(field.name, &field);
      if (!field.alias.empty()) add(field.alias, &field);
    }
    for (const std::string_view name : kNestingFields) add(name, Nested{});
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

  [[nodiscard]] std::string unknown(std::string_view key) const {
    return "unknown setting " + shown(key) + suggestion(key, names_);
  }

 private:
  void add(std::string_view name, Meaning meaning) {
    entries_.emplace(folded(name), Entry{name, meaning});
    names_.push_back(name);
  }

  std::unordered_map<std::string, Entry> entries_;
  std::vector<std::string_view> names_;
};

}  // namespace tokendraw
