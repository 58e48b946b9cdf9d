// What the stages say of themselves, as plain tuples. tokendraw/_schema.py names their fields.
#include "tokendraw/schema.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "module.h"

namespace tokendraw::python {
namespace {

namespace nb = nanobind;

// For each alternative of SettingValue, the values that its keyword takes.
constexpr std::string_view kTypes[] = {"bool",
                                       "int",
                                       "float",
                                       "float",
                                       "str",
                                       "str",
                                       "bool",
                                       "int",
                                       "int",
                                       "TokenList",
                                       "TokenList",
                                       "Iterable[TokenList]",
                                       "Biases",
                                       "str | Iterable[str]",
                                       "Iterable[TokenList]",
                                       "Iterable[Any]",
                                       "Iterable[Any]",
                                       "str | Iterable[str]",
                                       "Mapping[str, Any] | str",
                                       "Mapping[str, Any] | str"};
static_assert(std::size(kTypes) == std::variant_size_v<SettingValue>);

template <class T>
nb::object object_of(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return nb::cast(value);
  } else if constexpr (std::is_enum_v<T>) {
    return nb::cast(name_of(value));
  } else if constexpr (std::is_same_v<T, LogitBias>) {
    return nb::make_tuple(value.token, value.bias);
  } else if constexpr (std::is_same_v<T, SequenceBias>) {
    return nb::make_tuple(object_of(value.tokens), value.bias);
  } else if constexpr (std::is_same_v<T, ForcedToken>) {
    return nb::make_tuple(value.position, value.token);
  } else if constexpr (std::is_same_v<T, LoopDetection>) {
    if (value == LoopDetection()) return nb::none();
    nb::dict fields;
    fields["max_pattern_size"] = value.max_pattern_size;
    fields["min_pattern_size"] = value.min_pattern_size;
    fields["min_count"] = value.min_count;
    fields["action"] = name_of(value.action);
    return fields;
  } else if constexpr (std::is_same_v<T, Overrides>) {
    return value.json.empty() ? nb::none() : object_of(value.json);
  } else if constexpr (std::is_same_v<T, std::string>) {
    return nb::bytes(value.data(), value.size()).attr("decode")("utf-8", "backslashreplace");
  } else if constexpr (requires { value.has_value(); }) {
    return value ? object_of(*value) : nb::none();
  } else {
    nb::list items;
    for (const auto& item : value) items.append(object_of(item));
    return items;
  }
}

nb::object object_of(const SettingValue& value) {
  return std::visit([](const auto& held) { return object_of(held); }, value);
}

// A secret's value is an ellipsis.
nb::dict changed_settings(const Request& request) {
  nb::dict changed;
  for (const SettingInfo& info : setting_infos()) {
    const SettingValue value = request.settings().get(info.name);
    if (value == info.default_value) continue;
    changed[nb::cast(info.name)] = info.is_secret ? nb::ellipsis() : object_of(value);
  }
  return changed;
}

std::vector<std::string_view> names_of(std::span<const Stage> stages) {
  std::vector<std::string_view> names;
  for (const Stage stage : stages) names.push_back(name_of(stage));
  return names;
}

}  // namespace

void bind_schema(nb::module_& module) {
  module.def("changed_settings", changed_settings);

  nb::list settings;
  for (const SettingInfo& info : setting_infos()) {
    const nb::object fallback = object_of(info.default_value);
    const std::string_view type = info.is_secret ? "int | str" : kTypes[info.default_value.index()];
    settings.append(nb::make_tuple(info.name, info.aliases, type, fallback, info.range.low,
                                   info.range.high, info.help, info.section, names_of(info.stages),
                                   info.turns_on, info.is_secret));
  }
  module.attr("SETTINGS") = settings;

  nb::list stages;
  for (const StageInfo& info : stage_infos()) {
    const bool edits = info.effect == Effect::mask || info.effect == Effect::sparse_edit;
    const bool cuts = info.effect == Effect::prefix_cut || info.effect == Effect::other_cut;
    stages.append(nb::make_tuple(info.name, edits, info.position == Position::last, cuts));
  }
  module.attr("STAGES") = stages;

  nb::dict orders;
  for (const Dialect dialect : kDialects)
    orders[nb::cast(name_of(dialect))] = names_of(default_order(dialect));
  module.attr("ORDERS") = orders;
}

}  // namespace tokendraw::python
