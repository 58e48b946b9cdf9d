// For a llama.cpp that is installed without the headers of libllama-common. libllama alone runs no
// Jinja: it recognises the usual templates by their form.
#include "model/chat.h"

namespace tokendraw::tools {

std::string apply_template(const Model& model, const Chat& chat) {
  if (!chat.variables.empty()) throw Error("chat_template_kwargs needs a build that runs Jinja");
  const auto text_of = [](const nlohmann::ordered_json& message, const char* field) {
    if (!message.contains(field) || !message[field].is_string()) {
      throw Error(std::string("the ") + field + " of each message must be a string");
    }
    return message[field].get_ref<const std::string&>().c_str();
  };
  std::vector<llama_chat_message> turns;
  for (const auto& message : chat.messages) {
    turns.push_back({text_of(message, "role"), text_of(message, "content")});
  }
  std::string start_of_reply;
  if (turns.back().role == std::string_view("assistant")) {
    start_of_reply = turns.back().content;
    turns.pop_back();
  }
  const auto fill = [&](char* text, std::int32_t capacity) {
    return llama_chat_apply_template(llama_model_chat_template(model.get(), nullptr), turns.data(),
                                     turns.size(), true, text, capacity);
  };
  const std::int32_t size = fill(nullptr, 0);
  if (size < 0) throw Error("this build runs no Jinja, and does not know it; add --no-chat");
  std::string text(size, '\0');
  fill(text.data(), size + 1);
  return text + start_of_reply;
}

}  // namespace tokendraw::tools
