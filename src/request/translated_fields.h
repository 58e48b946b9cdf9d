// Other engines' fields that say what a setting says, in another shape.
#pragma once

#include <span>

#include "request/value.h"

namespace tokendraw {

struct TranslatedField {
  std::string_view name;
  // Runs once every plain setting has been read.
  void (*apply)(const Value& value, Settings& settings);
};

std::span<const TranslatedField> translated_fields();

}  // namespace tokendraw
