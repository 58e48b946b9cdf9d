// Text for people. Token texts and file names may hold any bytes, and must not steer a terminal.
#pragma once

#include <string>
#include <string_view>

namespace tokendraw::tools {

[[gnu::format(printf, 1, 2)]] std::string format(const char* pattern, ...);

// One line of valid UTF-8, with control characters and stray bytes written as escapes.
std::string escaped(std::string_view bytes);

// Escapes a text that arrives in pieces. Line feeds and tabs stay as they are.
class TextStream {
 public:
  // Holds back the start of a character until its other bytes arrive.
  std::string push(std::string_view bytes);
  std::string finish();

 private:
  std::string pending_;
};

}  // namespace tokendraw::tools
