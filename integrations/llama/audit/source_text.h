// Values as C++ source.
#pragma once

#include <cmath>
#include <iomanip>
#include <sstream>
#include <string>

namespace tokendraw::audit {

// The shortest literal that reads back as the same float.
inline std::string literal(float value) {
  if (std::isinf(value)) return value < 0 ? "-INFINITY" : "INFINITY";
  for (int digits = 2;; ++digits) {
    std::ostringstream text;
    text << std::showpoint << std::setprecision(digits) << value;
    if (std::stof(text.str()) == value) return text.str() + "f";
  }
}

inline std::string literal(std::int32_t value) { return std::to_string(value); }

template <class Values>
std::string list_of(const Values& values) {
  std::string text;
  for (const auto value : values) text += (text.empty() ? "" : ", ") + literal(value);
  return text;
}

}  // namespace tokendraw::audit
