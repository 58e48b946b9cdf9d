#include "request/document.h"

#include <algorithm>
#include <unordered_set>

#include "tokendraw/types.h"

namespace tokendraw {
namespace {

constexpr std::size_t kMaxBytes = std::size_t{16} << 20;
constexpr int kMaxDepth = 32;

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

// Does what the parser cannot: bounds the depth before any tree is built, notices a field that
// would overwrite another, and quotes the non-finite numbers that Python writes.
std::string screened(std::string_view text) {
  std::string result;
  std::unordered_set<std::string_view> fields;
  std::string_view last_string;
  int depth = 0;
  while (!text.empty()) {
    const char first = text.front();
    std::string_view piece = leading_non_finite(text);
    if (!piece.empty()) {
      result.append("\"").append(piece).append("\"");
    } else {
      piece = first == '"' ? last_string = leading_string(text) : text.substr(0, 1);
      result += piece;
    }
    text.remove_prefix(piece.size());

    if (first == '[' || first == '{') ++depth;
    if (first == ']' || first == '}') --depth;
    if (depth > kMaxDepth) throw Error("the request is nested more than 32 levels deep");
    if (first == ':' && depth == 1 && last_string.size() > 2 &&
        !fields.insert(last_string).second) {
      throw Error("the request gives " + shown(last_string.substr(1, last_string.size() - 2)) +
                  " twice");
    }
  }
  return result;
}

// The parser's words without its error code, or its echo of the input.
std::string reason_of(const Json::exception& error) {
  std::string_view reason = error.what();
  reason.remove_prefix(reason.find(' ') + 1);
  return std::string(reason.substr(0, std::min<std::size_t>(reason.find("; last read"), 200)));
}

}  // namespace

Json parse_document(std::string_view text) {
  if (text.size() > kMaxBytes) throw Error("the request is larger than 16 MiB");
  if (text.find('\0') != std::string_view::npos) {
    throw Error("the request holds zero bytes, as UTF-16 does: save it as UTF-8");
  }
  try {
    Json document = Json::parse(screened(text));
    if (!document.is_object()) {
      throw Error("the request must be a JSON object, not " + shown(document));
    }
    return document;
  } catch (const Json::exception& error) {
    throw Error("the request is not valid JSON: " + reason_of(error));
  }
}

std::string shown(const Json& value) {
  constexpr std::size_t kLongest = 60;
  const std::string text = value.dump(-1, ' ', true, Json::error_handler_t::replace);
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

}  // namespace tokendraw
