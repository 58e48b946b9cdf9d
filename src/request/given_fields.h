// A request's fields once their names are known, and before they become settings.
#pragma once

#include <algorithm>
#include <map>
#include <set>

#include "request/foreign_fields.h"
#include "request/value.h"

namespace tokendraw {

struct GivenFields {
  std::map<std::string_view, Value> values;  // by canonical name
  // Each name and alias that was used, those of fields that are passed over too.
  std::set<std::string_view> names;
  bool is_yaml = false;
  bool had_several_orders = false;  // in one document

  [[nodiscard]] bool has(std::string_view canonical) const { return values.contains(canonical); }

  [[nodiscard]] std::ptrdiff_t n_orders() const {
    return std::ranges::count_if(kOrderFields, [&](std::string_view name) { return has(name); });
  }

  [[nodiscard]] const Value* find(std::string_view canonical) const {
    const auto found = values.find(canonical);
    return found != values.end() ? &found->second : nullptr;
  }
};

}  // namespace tokendraw
