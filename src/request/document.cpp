#include "request/document.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "request/names.h"
#include "request/yaml.h"
#include "stages/limits.h"
#include "tokendraw/types.h"

namespace tokendraw {
namespace {

// The string literal that `text` starts with; all of the text if it is never closed.
std::string_view leading_string(std::string_view text) {
  std::size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return text.substr(0, end + 1);
}

std::string_view leading_non_finite(std::string_view text) {
  for (const std::string_view word : {"Infinity", "-Infinity", "NaN"}) {
    if (text.starts_with(word)) return word;
  }
  return {};
}

// Python writes numbers that JSON lacks.
std::string with_non_finite_quoted(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    std::string_view piece = leading_non_finite(text);
    if (!piece.empty()) {
      result.append("\"").append(piece).append("\"");
    } else {
      piece = text.front() == '"' ? leading_string(text) : text.substr(0, 1);
      result += piece;
    }
    text.remove_prefix(piece.size());
  }
  return result;
}

// Grows the tree in place, holds it to the limits, and notices a field that would overwrite
// another.
class TreeBuilder final : public Json::json_sax_t {
 public:
  TreeBuilder(Json& root, const IntakeOf& intake_of)
      : intake_of_(intake_of), next_(&root), intake_{intake_of ? Intake::nested : Intake::keep} {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Json::value_t::object); }
  bool start_array(std::size_t /*size*/) override { return open(Json::value_t::array); }
  bool end_object() override { return end_array(); }

  bool end_array() override {
    if (n_skipped_levels_ > 0) {
      --n_skipped_levels_;
    } else {
      open_.pop_back();
    }
    return true;
  }

  bool key(string_t& name) override {
    if (n_skipped_levels_ > 0) return true;
    const auto [member, is_new] = open_.back().json->get_ref<Json::object_t&>().try_emplace(name);
    if (!is_new) throw Error("the request gives " + shown(name) + " twice");
    next_ = &member->second;
    if (open_.back().intake.kind != Intake::nested) return true;
    if (++n_fields_ > kMaxRequestFields)
      refuse_more_than(kMaxRequestFields, "fields in the request");
    field_ = member->first;
    intake_ = intake_of_(field_);
    return true;
  }

  // Gives the parser's words without its error code, or its echo of the input.
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find(' ') + 1);
    reason = reason.substr(0, std::min<std::size_t>(reason.find("; last read"), 200));
    throw Error("the request is not valid JSON: " + std::string(reason));
  }

 private:
  struct Level {
    Json* json;
    Intake intake;
  };

  [[noreturn]] void refuse_more_than(std::size_t limit, const char* what) const {
    const std::string place = field_.empty() ? "" : ", at " + shown(field_);
    throw Error("there are more than " + std::to_string(limit) + " " + what + place);
  }

  bool add(Json value) {
    if (n_skipped_levels_ > 0) return true;
    if (++n_values_ > kMaxRequestValues)
      refuse_more_than(kMaxRequestValues, "values in the request");
    if (!open_.empty() && open_.back().json->is_array()) {
      const auto [array, intake] = open_.back();
      if (array->size() == intake.most_items)
        refuse_more_than(intake.most_items, "entries in a list");
      next_ = &array->emplace_back();
    }
    const bool skips = std::exchange(intake_, {}).kind == Intake::skip && !value.is_null();
    *next_ = skips ? Json(true) : std::move(value);
    return true;
  }

  bool open(Json::value_t type) {
    if (open_.size() + n_skipped_levels_ == kMaxRequestDepth) {
      throw Error("the request is nested more than 32 levels deep");
    }
    const Intake intake = intake_;
    if (n_skipped_levels_ > 0 || intake.kind == Intake::skip) {
      add(true);
      ++n_skipped_levels_;
    } else {
      add(nullptr);
      *next_ = type;
      open_.push_back({next_, intake});
    }
    return true;
  }

  const IntakeOf& intake_of_;
  std::vector<Level> open_;
  std::size_t n_skipped_levels_ = 0;  // arrays and objects that are open inside a skipped field
  Json* next_;
  Intake intake_;  // of the next value
  std::string_view field_;
  std::size_t n_fields_ = 0;
  std::size_t n_values_ = 0;
};

void empty_from_the_leaves(Json& value) {
  if (!value.is_structured()) return;
  for (Json& item : value) empty_from_the_leaves(item);
  value.clear();
}

}  // namespace

Syntax syntax_of(std::string_view request) {
  const std::size_t start = request.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  const bool is_json =
      start == std::string_view::npos || request[start] == '{' || request[start] == '[';
  return is_json ? Syntax::json : Syntax::yaml;
}

// Once the delegated constructor is done, the destructor runs even if this one throws.
Document::Document(std::string_view text, const IntakeOf& intake_of, Syntax syntax) : Document() {
  if (text.size() > kMaxRequestBytes) throw Error("the request is larger than 16 MiB");
  if (text.find('\0') != std::string_view::npos) {
    throw Error("the request holds zero bytes, as UTF-16 does: save it as UTF-8");
  }
  TreeBuilder builder(root_, intake_of);
  if (syntax == Syntax::yaml) {
    read_yaml(text, builder);
  } else {
    Json::sax_parse(with_non_finite_quoted(text), &builder);
  }
}

Document::~Document() { empty_from_the_leaves(root_); }

std::string shown(const Json& value) {
  constexpr std::size_t kLongest = 60;
  const std::string text = value.dump(-1, ' ', true, Json::error_handler_t::replace);
  // A request of the wrong shape can hold a key anywhere, as in "watermark_key=7".
  const std::string start = folded(std::string_view(text).substr(0, 2 * kLongest));
  if (const std::size_t name = start.find("watermarkkey");
      name != std::string::npos &&
      start.find_first_of(":=,0123456789", name) != std::string::npos) {
    return "a value that may hold a watermark_key";
  }
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

}  // namespace tokendraw
