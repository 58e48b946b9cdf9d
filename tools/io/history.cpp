#include "io/history.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "io/file.h"
#include "io/text.h"

namespace tokendraw::tools {
namespace {

using Json = nlohmann::json;

// The longest history, indented as Python's json module would indent it.
constexpr std::size_t kLimitMib = 320;
constexpr const char* kForm = R"(a history is {"prompt": [ids], "output": [ids]})";

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(letter & 0xFF));
  return text;
}

Json parse(File& file) {
  const std::string text = file.read_all(kLimitMib);
  if (text.find('\0') != std::string::npos) {
    file.refuse("holds zero bytes, as UTF-16 does: save it as UTF-8");
  }
  std::set<std::string> keys;
  std::int32_t values = 0;
  // Stops a wrong file before its tree is built.
  const auto screen = [&](int depth, Json::parse_event_t event, const Json& value) {
    using Event = Json::parse_event_t;
    if (depth > 3 || (depth > 0 && event == Event::object_start)) file.refuse(kForm);
    if (event == Event::key) {
      const std::string key = lower_case(value.get<std::string>());
      if (key != "prompt" && key != "output") {
        file.refuse(format("unknown field \"%.40s\"; %s", key.c_str(), kForm));
      }
      if (!keys.insert(key).second) file.refuse("gives " + key + " twice");
    }
    if (event == Event::value && ++values > kMaxHistory) {
      file.refuse(format("the history has more than %d tokens", kMaxHistory));
    }
    return true;
  };
  try {
    return Json::parse(text, screen);
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    file.refuse("not valid JSON: " + std::string(reason.substr(reason.find(' ') + 1, 200)));
  }
}

std::vector<Token> tokens_of(const File& file, const std::string& key, const Json& list) {
  if (list.is_null()) return {};
  if (!list.is_array()) file.refuse(key + " must be an array of token ids");
  // A tokenizer's batch of one.
  const Json& ids = list.size() == 1 && list[0].is_array() ? list[0] : list;
  std::vector<Token> tokens;
  for (const Json& id : ids) {
    const double number = id.is_number() ? id.get<double>() : -1;
    if (number != std::floor(number) || number < 0 || number >= kMaxVocabulary) {
      file.refuse(format("%s[%zu] is %.40s, which is not a token id", key.c_str(), tokens.size(),
                         id.dump().c_str()));
    }
    tokens.push_back(static_cast<Token>(number));
  }
  return tokens;
}

}  // namespace

Sequence History::start(const Request& request, std::int32_t spare) const {
  const std::size_t capacity = prompt.size() + output.size() + spare;
  Sequence sequence(
      request,
      {.capacity = static_cast<std::int32_t>(std::min<std::size_t>(capacity, kMaxHistory))});
  blaming("the history's prompt", [&] { sequence.accept_prompt(prompt); });
  blaming("the history's output", [&] { sequence.accept(output); });
  return sequence;
}

History read_history(const std::string& path) {
  File file(path);
  const Json document = parse(file);
  if (!document.is_object()) file.refuse(kForm);
  History history;
  for (const auto& [key, list] : document.items()) {
    (lower_case(key) == "prompt" ? history.prompt : history.output) = tokens_of(file, key, list);
  }
  return history;
}

std::string history_json(const Sequence& sequence) {
  const auto tokens = sequence.history();
  const auto output = tokens.begin() + sequence.prompt_size();
  return R"({"prompt": )" + Json(std::vector(tokens.begin(), output)).dump() + R"(, "output": )" +
         Json(std::vector(output, tokens.end())).dump() + "}\n";
}

}  // namespace tokendraw::tools
