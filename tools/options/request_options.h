#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "options/unused.h"
#include "tokendraw/request.h"

namespace tokendraw::tools {

// --request, and llama.cpp's sampling flags for the commands that take them.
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
  template <class T, class Edit>
  CLI::Option* add_edit(CLI::App& command, const char* names, const char* help, Edit edit);
  template <class T>
  void add_flag(CLI::App& command, const char* names, T Settings::* member, const char* help);
  void add_list_flags(CLI::App& command);

  [[nodiscard]] Settings edited(Settings settings) const;
  [[nodiscard]] Settings base(const Vocabulary* vocabulary) const;

  std::optional<std::string> path_;
  std::vector<std::function<void(Settings&)>> edits_;
  std::set<std::string_view> flagged_;  // the settings that flags gave, where the names agree
};

}  // namespace tokendraw::tools
