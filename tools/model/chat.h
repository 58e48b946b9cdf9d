// Turns a conversation into a model's tokens.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "model/model.h"

namespace tokendraw::tools {

struct Chat {
  nlohmann::ordered_json messages;   // an array in OpenAI's form; a last assistant's is continued
  nlohmann::ordered_json variables;  // null, or an object of values for the template
};

// The prompt that the model's template makes. Where a message spells a control token, that stays
// text, so that no message can end its own turn.
std::vector<Token> chat_tokens(const Model& model, Chat chat);

// The template's output, without the token that the tokenizer puts first. The build chooses
// templates/jinja.cpp or templates/builtin.cpp to define it.
std::string apply_template(const Model& model, const Chat& chat);

}  // namespace tokendraw::tools
