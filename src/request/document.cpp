#include "request/document.h"

#include <algorithm>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw {
namespace {

constexpr std::size_t kMaxBytes = std::size_t{16} << 20;
constexpr std::size_t kMaxDepth = 32;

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

// Grows the tree in place, bounds its depth, and notices a field that would overwrite another.
class TreeBuilder final : public Json::json_sax_t {
 public:
  explicit TreeBuilder(Json& root) : next_(&root) {}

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
    open_.pop_back();
    return true;
  }

  bool key(string_t& name) override {
    const auto [member, is_new] = open_.back()->get_ref<Json::object_t&>().try_emplace(name);
    if (!is_new) throw Error("the request gives " + shown(name) + " twice");
    next_ = &member->second;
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
  bool add(Json value) {
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    return true;
  }

  bool open(Json::value_t type) {
    if (open_.size() == kMaxDepth) throw Error("the request is nested more than 32 levels deep");
    add(type);
    open_.push_back(next_);
    return true;
  }

  std::vector<Json*> open_;
  Json* next_;
};

void empty_from_the_leaves(Json& value) {
  if (!value.is_structured()) return;
  for (Json& item : value) empty_from_the_leaves(item);
  value.clear();
}

}  // namespace

// Once the delegated constructor is done, the destructor runs even if this one throws.
Document::Document(std::string_view text) : Document() {
  if (text.size() > kMaxBytes) throw Error("the request is larger than 16 MiB");
  if (text.find('\0') != std::string_view::npos) {
    throw Error("the request holds zero bytes, as UTF-16 does: save it as UTF-8");
  }
  TreeBuilder builder(root_);
  Json::sax_parse(with_non_finite_quoted(text), &builder);
}

Document::~Document() { empty_from_the_leaves(root_); }

std::string shown(const Json& value) {
  constexpr std::size_t kLongest = 60;
  const std::string text = value.dump(-1, ' ', true, Json::error_handler_t::replace);
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

}  // namespace tokendraw
