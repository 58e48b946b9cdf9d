// From a request's bytes to JSON, within the limits on size and depth.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace tokendraw {

using Json = nlohmann::json;

// What becomes of one field of a request.
struct Intake {
  enum Kind : std::uint8_t {
    keep,
    skip,    // only its syntax is checked, so it takes no memory; the tree holds `true` for it
    nested,  // it holds more of the request's fields
  };

  Kind kind = keep;
  std::size_t most_items = SIZE_MAX;  // where it is an array
};

enum class Syntax : std::uint8_t { json, yaml };

// A request in JSON is an object, so one that starts with anything but a bracket is YAML.
Syntax syntax_of(std::string_view request);

using IntakeOf = std::function<Intake(std::string_view field)>;

// Owns a tree of JSON. Json's own destructor allocates for an array or object, and ends the program
// where that fails, so no other code may own or copy one.
class Document {
 public:
  // Throws Error. Python's Infinity, -Infinity and NaN arrive as strings.
  explicit Document(std::string_view text, const IntakeOf& intake_of = nullptr,
                    Syntax syntax = Syntax::json);
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;
  ~Document();

  [[nodiscard]] const Json& root() const { return root_; }

 private:
  Document() = default;

  Json root_;
};

// A user's value as a short line of ASCII, for messages.
std::string shown(const Json& value);

}  // namespace tokendraw
