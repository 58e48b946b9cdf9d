#include "model/chat.h"

#include "io/file.h"

namespace tokendraw::tools {
namespace {

// U+FDD0, which Unicode keeps for a program's own use.
constexpr std::string_view kMark = "\xEF\xB7\x90";

// Moves each string that spells a control token into `hidden`, and leaves its index between two
// marks. A string that holds a mark goes too, so that every mark in the result is one of these.
void hide_control_texts(const Model& model, nlohmann::ordered_json& value,
                        std::vector<std::string>& hidden) {
  if (value.is_structured()) {
    for (auto& member : value) hide_control_texts(model, member, hidden);
  }
  if (!value.is_string()) return;
  auto& text = value.get_ref<std::string&>();
  if (text.find(kMark) == std::string::npos &&
      model.tokenize(text, {}) == model.tokenize(text, {.reads_control_tokens = true})) {
    return;
  }
  hidden.push_back(text);
  text = std::string(kMark).append(std::to_string(hidden.size() - 1)).append(kMark);
}

}  // namespace

std::vector<Token> chat_tokens(const Model& model, Chat chat) {
  std::vector<std::string> hidden;
  hide_control_texts(model, chat.messages, hidden);
  const std::string text = blaming("chat template", [&] { return apply_template(model, chat); });

  // Between the marks, the template's text and the indexes take turns.
  std::vector<Token> tokens;
  bool is_index = false;
  for (std::size_t start = 0; start <= text.size(); is_index = !is_index) {
    const std::size_t end = std::min(text.find(kMark, start), text.size());
    const std::string part = text.substr(start, end - start);
    const std::vector<Token> more =
        is_index
            ? model.tokenize(hidden.at(std::stoul(part)), {})
            : model.tokenize(part, {.starts_document = start == 0, .reads_control_tokens = true});
    tokens.insert(tokens.end(), more.begin(), more.end());
    start = end + kMark.size();
  }
  if (tokens.empty()) throw Error("chat template: it gives no text for these messages");
  return tokens;
}

}  // namespace tokendraw::tools
