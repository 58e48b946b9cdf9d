// Gathers a prompt from the options, their files, the request and a pipe.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/chat.h"
#include "options/prompt_options.h"

namespace tokendraw::tools {

class Prompt {
 public:
  // Call it before anything else reads the request's file. A flag replaces the request's field.
  Prompt(const PromptOptions& options, const std::optional<std::string>& request_file);

  [[nodiscard]] const PromptOptions& options() const { return options_; }
  [[nodiscard]] bool empty() const { return !text_ && chat_.messages.empty(); }
  [[nodiscard]] const std::vector<std::string>& stops() const { return stops_; }

  [[nodiscard]] std::vector<Token> tokens(const Model& model) const;
  // Takes the request's fields that are used here off the list, and adds the options that are not.
  void correct(Unused& unused, const Model& model) const;

 private:
  void read_request(const std::string& path);
  [[nodiscard]] bool is_chat(const Model& model) const {
    return !options_.plain && model.has_chat_template();
  }

  const PromptOptions& options_;
  std::optional<std::string> text_;
  Chat chat_;
  std::vector<std::string> stops_;
};

}  // namespace tokendraw::tools
