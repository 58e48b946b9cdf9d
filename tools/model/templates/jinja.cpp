// Runs the model's Jinja template through libllama-common, as llama-server does by default.
#include <llama-common/chat.h>
#include <llama-common/log.h>

#include "model/chat.h"

namespace tokendraw::tools {

std::string apply_template(const Model& model, const Chat& chat) try {
  common_log_set_verbosity_thold(-1);  // a failure is reported once, by its exception
  const common_chat_templates_ptr templates = common_chat_templates_init(model.get(), "");

  common_chat_templates_inputs inputs;
  const std::string messages =
      chat.messages.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
  inputs.messages = common_chat_msgs_parse_oaicompat(common_json::parse(messages));
  if (inputs.messages.back().role == "assistant") {
    inputs.continue_final_message = COMMON_CHAT_CONTINUATION_AUTO;
  }
  // These three are the defaults of llama-server.
  inputs.chat_template_kwargs["preserve_reasoning"] = "true";
  inputs.reasoning_format = COMMON_REASONING_FORMAT_DEEPSEEK;
  inputs.enable_thinking = common_chat_templates_support_enable_thinking(templates.get());
  for (const auto& [name, value] : chat.variables.items()) {
    inputs.chat_template_kwargs[name] = value.dump();
    if (name == "enable_thinking") inputs.enable_thinking = value.get<bool>();
  }
  return common_chat_templates_apply(templates.get(), inputs).prompt.str();
} catch (const std::exception& error) {
  throw Error(error.what());
}

}  // namespace tokendraw::tools
