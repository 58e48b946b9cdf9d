#include "request/value.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "request/names.h"
#include "request/registry.h"
#include "tokendraw/watermark.h"

namespace tokendraw {
namespace {

std::string lower_case(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return text;
}

// The number or boolean that a string spells, or else the string.
Json spelt_by(const std::string& text) {
  constexpr std::size_t kLongestNumber = 32;
  if (text.size() > kLongestNumber || text.find_first_of("[{") != std::string::npos) return text;
  const std::string word = lower_case(text);
  if (word == "inf" || word == "infinity") return kInfinity;
  if (word == "-inf" || word == "-infinity") return -kInfinity;
  const Json value = Json::parse(word, nullptr, false);
  return value.is_number() || value.is_boolean() ? value : Json(text);
}

// Reads llama.cpp's short form, as in "edskypmxt". Gives nothing if a letter is unknown.
std::optional<std::vector<Stage>> stages_of_letters(std::string_view letters) {
  const std::vector<RegisteredStage>& known = Registry::instance().stages;
  std::vector<Stage> stages;
  for (const char letter : letters) {
    const auto found = std::ranges::find(known, letter, &StageSpec::letter);
    if (letter == 0 || found == known.end()) return std::nullopt;
    stages.push_back(found->stage);
  }
  return stages;
}

}  // namespace

void Value::refuse(std::string_view expected) const {
  throw Error(std::string(field_) + ": expected " + std::string(expected) + ", not " +
              shown(*json_));
}

std::vector<Value> Value::items() const {
  if (!json_->is_array()) refuse("an array");
  std::vector<Value> items;
  items.reserve(json_->size());
  for (const Json& item : *json_) items.push_back(part(item));
  return items;
}

bool Value::is_empty() const { return json_->is_string() ? text().empty() : json_->empty(); }

void Value::with_list_in(std::string_view text,
                         const std::function<void(const Value&)>& use) const {
  std::optional<Document> list;
  try {
    list.emplace(text.starts_with('[') ? std::string(text) : std::string("[").append(text) + "]");
  } catch (const Error&) {
    refuse("an array, or a string that holds one as JSON");
  }
  use(part(list->root()));
}

void Value::each_item(const std::function<void(const Value&)>& use) const {
  const auto each = [&](const Value& list) { std::ranges::for_each(list.items(), use); };
  json_->is_string() ? with_list_in(text(), each) : each(*this);
}

const std::string& Value::text() const {
  if (!json_->is_string()) refuse("a string");
  return json_->get_ref<const std::string&>();
}

std::vector<Token> Value::tokenize(std::string_view text) const {
  return tokenizer_->tokenize(field_, text);
}

Json Value::unquoted() const {
  if (json_->is_structured()) return nullptr;
  return json_->is_string() ? spelt_by(text()) : *json_;
}

double Value::whole_number() const {
  const auto number = as<double>();
  if (number != std::floor(number)) refuse("a whole number");
  return number;
}

void Value::read(bool& out) const {
  const Json value = unquoted();
  if (!value.is_boolean() && value != 0 && value != 1) refuse("true or false");
  out = value.is_boolean() ? value.get<bool>() : value == 1;
}

void Value::read(double& out) const {
  const Json value = unquoted();
  if (!value.is_number()) refuse("a number");
  out = value.get<double>();
}

void Value::read(float& out) const { out = static_cast<float>(as<double>()); }

void Value::read(std::int32_t& out) const {
  using Limits = std::numeric_limits<std::int32_t>;
  out = static_cast<std::int32_t>(std::clamp<double>(whole_number(), Limits::min(), Limits::max()));
}

void Value::read(std::optional<std::uint64_t>& seed) const {
  const double number = whole_number();
  if (number == -1) return;
  const Json value = unquoted();
  // Past 2^53 a fraction's digits no longer say which seed was meant.
  if (value.is_number_float() && std::abs(number) > 0x1p53) refuse("an integer of 64 bits");
  seed = value.is_number_unsigned() ? value.get<std::uint64_t>()
                                    : static_cast<std::uint64_t>(value.get<std::int64_t>());
}

// Marked text must stay detectable, so the hash, which is FNV-1a, can never change.
std::uint64_t watermark_key_from(std::string_view text) {
  if (text.empty()) tokendraw::refuse("watermark_key", "the text is empty");
  const auto spells = [text](auto& number) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    return error == std::errc() && end == text.end();
  };
  if (u64 number = 0; spells(number)) return number;
  if (i64 number = 0; spells(number)) return static_cast<u64>(number);
  return fnv1a(std::as_bytes(std::span(text)));
}

std::uint64_t Value::secret_key() const {
  if (json_->is_string()) return watermark_key_from(text());
  if (!json_->is_number_integer())
    tokendraw::refuse(field_, "expected an integer of 64 bits, or a text");
  return json_->get<std::uint64_t>();
}

template <class Enum>
Enum Value::one_of(std::span<const Enum> choices) const {
  std::string names;
  for (const Enum choice : choices) {
    if (folded(text()) == folded(name_of(choice))) return choice;
    names.append(names.empty()              ? ""
                 : choice == choices.back() ? " or "
                                            : ", ")
        .append(name_of(choice));
  }
  refuse(names);
}

void Value::read(Dialect& out) const { out = one_of<Dialect>(kDialects); }
void Value::read(DryRule& out) const { out = one_of<DryRule>(kDryRules); }

void Value::with_object(const std::function<void(const Json&)>& use) const {
  if (json_->is_object()) return use(*json_);
  std::optional<Document> held;
  try {
    if (json_->is_string()) held.emplace(text());
  } catch (const Error&) {
    refuse("an object, or a string that holds one as JSON");
  }
  if (!held || !held->root().is_object()) refuse("an object");
  use(held->root());
}

void Value::read(LoopDetection& out) const {
  with_object([&](const Json& object) {
    for (const auto& [key, json] : object.items()) {
      if (json.is_null()) continue;
      if (key == "max_pattern_size") {
        part(json).read(out.max_pattern_size);
      } else if (key == "min_pattern_size") {
        part(json).read(out.min_pattern_size);
      } else if (key == "min_count") {
        part(json).read(out.min_count);
      } else if (key == "action") {
        out.action = part(json).one_of<LoopAction>(kLoopActions);
      } else {
        tokendraw::refuse(field_,
                          "has no field " + shown(key) +
                              ", only max_pattern_size, min_pattern_size, min_count and action");
      }
    }
  });
}

void Value::read(Overrides& out) const {
  with_object([&](const Json& object) { out.json = object.empty() ? "" : object.dump(); });
}

void Value::read(std::vector<std::string>& out) const {
  for (const Value& item : json_->is_string() ? std::vector{*this} : items()) {
    const bool is_known = out.size() <= kMaxTags && std::ranges::count(out, item.text()) > 0;
    if (!item.text().empty() && !is_known) out.push_back(item.text());
  }
}

void Value::read(std::vector<Token>& out) const {
  if (json_->is_array()) {
    for (const Json& item : *json_) part(item).read(out);
    return;
  }
  // "2" is an id in a field that is named for ids, and text in any other.
  const bool is_id = json_->is_number() ||
                     (field_.find("_id") != std::string_view::npos && unquoted().is_number());
  if (!is_id && json_->is_string()) {
    for (const Token token : tokenize(text())) out.push_back(token);
  } else if (is_id && std::abs(whole_number()) <= kMaxVocabulary) {
    out.push_back(as<Token>());
  } else {
    refuse("a token id or text");
  }
}

void Value::read(std::vector<std::vector<Token>>& out) const {
  for (const Value& item : items()) item.read(out.emplace_back());
}

void Value::read_bias(const Json& tokens, const Json& bias, std::vector<LogitBias>& out) const {
  if (bias.is_null()) return;
  const Value given = part(bias);
  const float amount = given.unquoted() == false ? -kInfinity : given.as<float>();
  for (const Token token : part(tokens).as<std::vector<Token>>()) out.push_back({token, amount});
}

// Ids stand in brackets, and exact text in braces. Any other text is a word that follows a space.
std::vector<Token> Value::sillytavern_tokens() const {
  const std::vector<std::string_view> trimmed = pieces_of(text(), "");
  if (trimmed.empty()) return {};
  const std::string_view entry = trimmed[0];
  if (entry.starts_with('[') && entry.ends_with(']')) return list_in<std::vector<Token>>(entry);
  if (entry.starts_with('{') && entry.ends_with('}'))
    return tokenize(entry.substr(1, entry.size() - 2));
  return tokenize(std::string(" ").append(entry));
}

void Value::read(std::vector<LogitBias>& out) const {
  if (json_->is_object()) {
    for (const auto& [key, bias] : json_->items()) {
      const bool is_id =
          key.find_first_not_of("0123456789", key.starts_with('-') ? 1 : 0) == std::string::npos &&
          spelt_by(key).is_number();
      read_bias(is_id ? spelt_by(key) : Json(key), bias, out);
    }
    return;
  }
  for (const Value& item : items()) {
    const Json& entry = item.json();
    if (entry.is_array() && entry.size() == 2 && !entry[0].is_array()) {
      read_bias(entry[0], entry[1], out);
    } else if (entry.contains("token") && entry.contains("bias")) {
      // llama-server reports its biases in this form, and writes a ban as null.
      const Json ban = false;
      read_bias(entry["token"], entry["bias"].is_null() ? ban : entry["bias"], out);
    } else if (entry.contains("text") && entry.contains("value")) {
      for (const Token token : part(entry["text"]).sillytavern_tokens())
        out.push_back({token, part(entry["value"]).as<float>()});
    } else {
      item.refuse("[token, bias]");
    }
  }
}

void Value::read(std::vector<SequenceBias>& out) const {
  each_item([&](const Value& entry) {
    const std::vector<Value> pair = entry.items();
    if (pair.size() != 2) entry.refuse("[tokens, bias]");
    out.push_back({pair[0].as<std::vector<Token>>(), pair[1].as<float>()});
  });
}

void Value::read(std::vector<ForcedToken>& out) const {
  each_item([&](const Value& entry) {
    const std::vector<Value> pair = entry.items();
    if (pair.size() != 2) entry.refuse("[position, token]");
    if (pair[1].json().is_null()) return;
    const auto tokens = pair[1].as<std::vector<Token>>();
    if (tokens.size() != 1) pair[1].refuse("one token");
    out.push_back({pair[0].as<std::int32_t>(), tokens[0]});
  });
}

void Value::read(std::vector<Stage>& out) const {
  if (!json_->is_string()) {
    for (const Value& item : items()) out.push_back(stage_named(item.text()));
    return;
  }
  std::string_view rest = text();
  if (const auto lettered = stages_of_letters(rest);
      lettered && Registry::instance().find_stage(rest) == nullptr) {
    out.insert(out.end(), lettered->begin(), lettered->end());
    return;
  }
  while (!rest.empty()) {
    const std::string_view name = rest.substr(0, rest.find_first_of(";,"));
    out.push_back(stage_named(name));
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
  }
}

}  // namespace tokendraw
