#include "request/yaml.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <sstream>
#include <utility>

#include "stages/limits.h"
#include "tokendraw/types.h"

namespace tokendraw {
namespace {

[[noreturn]] void refuse_at(const YAML::Mark& mark, std::string reason) {
  // yaml-cpp may echo the input.
  reason.resize(std::min<std::size_t>(reason.size(), 120));
  std::erase_if(reason, [](char letter) { return letter < ' ' || letter > '~'; });
  throw Error("the request starts with no {, and cannot be read as YAML: line " +
              std::to_string(mark.line + 1) + ": " + reason);
}

// yaml-cpp's own conversion would follow the global locale.
template <class Number>
bool spells(const std::string& text, Number& number) {
  std::istringstream stream(text);
  stream.imbue(std::locale::classic());
  return stream >> number && stream.eof();
}

class Translator final : public YAML::EventHandler {
 public:
  explicit Translator(Json::json_sax_t& tree) : tree_(tree) {}

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(has_begun_, true)) refuse_at(mark, "expected one document");
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t /*anchor*/) override {
    begin_value(mark);
    tree_.null();
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t /*anchor*/) override {
    refuse_at(mark, "expected a value, not an alias");
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t /*anchor*/,
                const std::string& value) override {
    std::string text = value;
    if (next_.back() == Next::key) {
      next_.back() = Next::value;
      tree_.key(text);
      return;
    }
    begin_value(mark);
    const bool is_plain = tag == "?";
    if (!is_plain || !add_typed(text)) tree_.string(text);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/,
                       YAML::anchor_t /*anchor*/, YAML::EmitterStyle::value /*style*/) override {
    begin_value(mark);
    tree_.start_array(SIZE_MAX);
    next_.push_back(Next::item);
  }

  void OnSequenceEnd() override {
    next_.pop_back();
    tree_.end_array();
  }

  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {
    begin_value(mark);
    tree_.start_object(SIZE_MAX);
    next_.push_back(Next::key);
  }

  void OnMapEnd() override {
    next_.pop_back();
    tree_.end_object();
  }

 private:
  enum class Next : std::uint8_t { item, key, value };

  void begin_value(const YAML::Mark& mark) {
    if (next_.back() == Next::key) refuse_at(mark, "expected a name");
    if (next_.back() == Next::value) next_.back() = Next::key;
  }

  // Returns false for text that is neither a number nor a boolean.
  bool add_typed(const std::string& text) {
    if (std::uint64_t count = 0; !text.starts_with('-') && spells(text, count))
      return tree_.number_unsigned(count);
    if (std::int64_t whole = 0; spells(text, whole)) return tree_.number_integer(whole);
    if (double real = 0; spells(text, real)) return tree_.number_float(real, text);
    // A single letter is text to PyYAML, and y and n are booleans to yaml-cpp.
    bool flag = false;
    return text.size() > 1 && YAML::convert<bool>::decode(YAML::Node(text), flag) &&
           tree_.boolean(flag);
  }

  Json::json_sax_t& tree_;
  std::vector<Next> next_{Next::item};  // for each open level
  bool has_begun_ = false;
};

}  // namespace

void read_yaml(std::string_view text, Json::json_sax_t& tree) {
  if (text.size() > kMaxYamlBytes) throw Error("the request is YAML, and larger than 256 KiB");
  std::istringstream stream{std::string(text)};
  Translator translator(tree);
  try {
    YAML::Parser parser(stream);
    // The second call reaches the translator only if there is more.
    if (parser.HandleNextDocument(translator)) parser.HandleNextDocument(translator);
  } catch (const YAML::Exception& error) {
    refuse_at(error.mark, error.msg);
  }
}

}  // namespace tokendraw
