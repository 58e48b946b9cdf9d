// Holds docs/settings.md to the table of settings.
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "request/fields.h"
#include "request/foreign_fields.h"

namespace tokendraw::test {
namespace {

std::string manual() {
  std::ostringstream text;
  text << std::ifstream(TOKENDRAW_SOURCE_DIR "/docs/settings.md").rdbuf();
  return text.str();
}

std::string code(std::string_view name) { return "`" + std::string(name) + "`"; }

template <class T>
std::string written(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    std::ostringstream text;
    text << std::boolalpha << value;
    return text.str();
  } else if constexpr (std::is_enum_v<T>) {
    return value == T::llama_cpp ? "llama.cpp" : "another";
  } else if constexpr (requires { value.has_value(); }) {
    return value ? "set" : "unset";
  } else {
    return value.empty() ? "empty" : "filled";
  }
}

std::string written(const Range& range) {
  if (range.low == kPositive.low) return "above 0";
  if (range.low == kAny.low) return range.high == kAny.high ? "" : "up to " + written(range.high);
  if (range.high == kAny.high) return written(range.low) + " or more";
  return written(range.low) + " to " + written(range.high);
}

TEST(Docs, GiveEachSettingItsDefaultRangeAndAliases) {
  const std::string text = manual();
  const Settings defaults;
  for (const Field& field : kFields) {
    std::string names = code(field.name);
    for (const std::string_view alias : field.aliases) {
      if (!alias.empty()) names += ", " + code(alias);
    }
    std::string row = "\n| " + names + " | ";
    row += std::visit([&](auto member) { return written(defaults.*member); }, field.member) + " | ";
    if (const std::string range = written(field.range); !range.empty()) row += range + " |";
    EXPECT_TRUE(text.find(row) != std::string::npos) << "no row starts with" << row;
  }
}

TEST(Docs, NameEachRefusedFieldAndEachStage) {
  const std::string text = manual();
  for (const LackingField& field : kLackingFields) {
    EXPECT_TRUE(text.find(code(field.name)) != std::string::npos) << field.name;
  }
  for (int i = 0; i <= static_cast<int>(Stage::adaptive_p); ++i) {
    const std::string_view name = name_of(static_cast<Stage>(i));
    EXPECT_TRUE(text.find(code(name)) != std::string::npos) << name;
  }
}

}  // namespace
}  // namespace tokendraw::test
