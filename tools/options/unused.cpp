#include "options/unused.h"

#include <iostream>
#include <nlohmann/json.hpp>

#include "io/text.h"

namespace tokendraw::tools {

void warn_of(const Unused& unused) {
  for (const auto& [setting, reason] : unused) {
    std::cerr << "tokendraw: " << escaped(setting) << " does nothing: " << reason << '\n';
  }
}

std::string with_unused(std::string json_line, const Unused& unused) {
  if (unused.empty()) return json_line;
  nlohmann::ordered_json list;
  for (const auto& [setting, reason] : unused) {
    list.push_back({{"setting", setting}, {"reason", reason}});
  }
  return json_line.insert(json_line.rfind('}'), R"(, "inactive": )" + list.dump());
}

}  // namespace tokendraw::tools
