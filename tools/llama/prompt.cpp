#include "llama/prompt.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "io/file.h"

namespace tokendraw::tools {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kLimitMib = 16;
constexpr int kDeepestNesting = 64;

// Editors add a byte-order mark, carriage returns and a last line feed that nobody typed.
std::string read_prompt(const std::string& path) {
  const std::string bytes = File(path).read_all(kLimitMib);
  std::string text;
  for (std::size_t i = bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0; i < bytes.size(); ++i) {
    if (bytes.compare(i, 2, "\r\n") != 0) text += bytes[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

// A terminal and /dev/null are both character devices.
bool is_input_piped() {
  struct stat input{};
  return fstat(STDIN_FILENO, &input) == 0 && !S_ISCHR(input.st_mode);
}

// Text that is not JSON gives a discarded value, which is neither an array nor an object.
Json parse(const std::string& text) {
  const auto limit_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > kDeepestNesting) throw Error("nested too deeply");
    return true;
  };
  return Json::parse(text, limit_depth, /*allow_exceptions=*/false);
}

Json field(const Json& body, const char* name) { return body.contains(name) ? body[name] : Json(); }

Json checked_messages(Json messages) {
  if (!messages.is_array() || !std::ranges::all_of(messages, &Json::is_object)) {
    throw Error(R"(messages: expected JSON like [{"role": "user", "content": "Hi"}])");
  }
  return messages;
}

std::vector<std::string> checked_stops(const Json& stop) {
  if (stop.is_null()) return {};
  const Json list = stop.is_array() ? stop : Json::array({stop});
  if (!std::ranges::all_of(list, &Json::is_string)) {
    throw Error("stop: expected a string or a list of strings");
  }
  return list.get<std::vector<std::string>>();
}

}  // namespace

Prompt::Prompt(const PromptOptions& options, const std::optional<std::string>& request_file)
    : options_(options), text_(options.text), stops_(options.stops) {
  if (options.text_file) text_ = read_prompt(*options.text_file);
  if (options.messages_file) {
    const std::string json = File(*options.messages_file).read_all(kLimitMib);
    chat_.messages = blaming(*options.messages_file, [&] {
      const Json body = parse(json);
      return checked_messages(body.is_object() ? field(body, "messages") : body);
    });
  }
  if (request_file) read_request(*request_file);
  if (empty() && !options.given() && request_file != "-" && is_input_piped()) {
    if (std::string piped = read_prompt("-"); !piped.empty()) text_ = std::move(piped);
  }
}

void Prompt::read_request(const std::string& path) {
  const std::string& json = read_and_keep(path, kLimitMib);
  blaming(path, [&] {
    const Json body = parse(json);
    if (const Json messages = field(body, "messages");
        !messages.is_null() && !options_.messages_file) {
      chat_.messages = checked_messages(messages);
    }
    if (stops_.empty()) stops_ = checked_stops(field(body, "stop"));
    chat_.variables = field(body, "chat_template_kwargs");
    if (!chat_.variables.is_null() && !chat_.variables.is_object()) {
      throw Error("chat_template_kwargs: expected an object");
    }
  });
}

std::vector<Token> Prompt::tokens(const Model& model) const {
  if (!is_chat(model)) return model.prompt_tokens(text_.value_or(""), /*chat=*/false);
  Chat chat{Json::array(), chat_.variables};
  if (options_.system) chat.messages.push_back({{"role", "system"}, {"content", *options_.system}});
  for (const Json& message : chat_.messages) {
    const bool is_replaced = options_.system && &message == &chat_.messages.front() &&
                             field(message, "role") == "system";
    if (!is_replaced) chat.messages.push_back(message);
  }
  if (text_ || chat_.messages.empty()) {
    chat.messages.push_back({{"role", "user"}, {"content", text_.value_or("")}});
  }
  return chat_tokens(model, std::move(chat));
}

void Prompt::correct(Unused& unused, const Model& model) const {
  const char* const no_chat =
      options_.plain ? "--no-chat is given" : "the model has no chat template";
  for (auto& [name, reason] : unused) {
    if (name == "stop") reason = options_.stops.empty() ? "" : "--stop replaces it";
    if (name == "messages") reason = options_.messages_file ? "--messages replaces it" : "";
    if (name == "chat_template_kwargs") reason = "";
    if (!is_chat(model) && (name == "messages" || name == "chat_template_kwargs")) reason = no_chat;
  }
  std::erase_if(unused, [](const auto& entry) { return entry.reason.empty(); });
  if (is_chat(model)) return;
  if (options_.system) unused.push_back({"--system-prompt", no_chat});
  if (options_.messages_file) unused.push_back({"--messages", no_chat});
}

}  // namespace tokendraw::tools
