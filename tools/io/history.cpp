#include "io/history.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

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

// Takes each id as the parser meets it, so that no tree is built.
class HistoryReader {
 public:
  using Event = Json::parse_event_t;

  HistoryReader(const File& file, History& history) : file_(file), history_(history) {}

  // Returns whether the parser should keep the value.
  bool operator()(int depth, Event event, const Json& value) {
    if (event == Event::object_end || event == Event::array_end) return true;
    if ((depth == 0) != (event == Event::object_start)) file_.refuse(kForm);
    if (event == Event::key) start_list(lower_case(value.get<std::string>()));
    if (event == Event::array_start && depth > 1) {
      // A tokenizer gives a batch of one.
      if (depth > 2 || batched_ || !list_->empty()) refuse_list();
      batched_ = true;
    }
    if (event != Event::value) return true;
    if (depth == 1 && value.is_null()) return false;
    if (depth != (batched_ ? 3 : 2)) refuse_list();
    add(value);
    return false;
  }

 private:
  void start_list(std::string key) {
    if (key != "prompt" && key != "output") {
      file_.refuse(format("unknown field \"%.40s\"; %s", key.c_str(), kForm));
    }
    if (!keys_.insert(key).second) file_.refuse("gives " + key + " twice");
    list_ = key == "prompt" ? &history_.prompt : &history_.output;
    key_ = std::move(key);
    batched_ = false;
  }

  void add(const Json& id) {
    const double number = id.is_number() ? id.get<double>() : -1;
    if (number != std::floor(number) || number < 0 || number >= kMaxVocabulary) {
      file_.refuse(format("%s[%zu] is %.40s, which is not a token id", key_.c_str(), list_->size(),
                          id.dump().c_str()));
    }
    if (history_.prompt.size() + history_.output.size() == kMaxHistory) {
      file_.refuse(format("the history has more than %d tokens", kMaxHistory));
    }
    list_->push_back(static_cast<Token>(number));
  }

  [[noreturn]] void refuse_list() const { file_.refuse(key_ + " must be one array of token ids"); }

  const File& file_;
  History& history_;
  std::set<std::string> keys_;
  std::string key_;
  std::vector<Token>* list_ = nullptr;
  bool batched_ = false;
};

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
  const std::string text = file.read_all(kLimitMib);
  History history;
  try {
    std::ignore = Json::parse(text, HistoryReader(file, history));
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    file.refuse("not valid JSON: " + std::string(reason.substr(reason.find(' ') + 1, 200)));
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
