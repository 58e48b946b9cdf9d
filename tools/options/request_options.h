#pragma once

#include <CLI/CLI.hpp>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "options/unused.h"
#include "tokendraw/request.h"
#include "tokendraw/schema.h"

namespace tokendraw::tools {

// --request, and a flag for each setting, for the commands that take them.
class RequestOptions {
 public:
  CLI::Option* add_file_to(CLI::App& command);
  void add_flags_to(CLI::App& command);

  // The flags override the file or, without one, llama.cpp's defaults.
  [[nodiscard]] Request request(std::int32_t n_vocab, const Vocabulary* vocabulary) const;
  // What the user gave for that request and the command does not use. The command's own defaults
  // are never listed.
  [[nodiscard]] Unused unused(const Request& request, bool reports_logprobs = false) const;

 private:
  CLI::Option* add_flag(CLI::App& command, const SettingInfo& info);

  [[nodiscard]] Settings edited(Settings settings, const Vocabulary* vocabulary) const;
  [[nodiscard]] Settings base(const Vocabulary* vocabulary) const;

  std::optional<std::string> path_;
  // What the flags gave for each setting, in the order that it was typed.
  std::map<std::string_view, std::vector<std::string>> flagged_;
};

}  // namespace tokendraw::tools
