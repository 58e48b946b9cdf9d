#include "dropin/front/fields.h"

#include <algorithm>
#include <array>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "dropin/launch.h"
#include "dropin/libllama.h"
#include "tokendraw/schema.h"

namespace tokendraw::front {
namespace {

// llama-server applies these outside its sampler chain, or they do not bear on sampling. The parser
// either does not know them or would take them for its own.
constexpr auto kServersOwn = std::to_array<std::string_view>(
    {"grammar", "json_schema", "response_format", "text", "tool_choice", "logprobs", "thinking",
     "output_config", "raw_prompt", "reasoning_budget_start_tag", "reasoning_budget_end_tag",
     "reasoning_budget_end_tags", "reasoning_budget_message"});

constexpr auto kServersSamplers =
    std::to_array<std::string_view>({"penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p",
                                     "min_p", "xtc", "temperature", "adaptive_p", "infill"});
constexpr std::string_view kServersLetters = "edskypmxtai";
constexpr std::size_t kMostServerBreakers = 64;

bool is_number(const json::value& value) { return value.is_number(); }
bool is_bool(const json::value& value) { return value.is_bool(); }

template <class Test>
bool is_array_of(const json::value& value, Test test) {
  return value.is_array() && std::ranges::all_of(value.get_array(), test);
}

// Later builds refuse a window of -1.
bool is_penalty_window(const json::value& value) {
  return value.is_number() &&
         (value != -1 || !dropin::served_interface().penalties_take_vocab_size);
}
bool is_dry_window(const json::value& value) {
  return value.is_number() && (value != -1 || dropin::served_interface().dry_takes_context_size);
}

bool is_breaker_list(const json::value& value) {
  return is_array_of(value, std::mem_fn(&json::value::is_string)) && !value.get_array().empty() &&
         value.get_array().size() <= kMostServerBreakers;
}

bool is_bias_list(const json::value& value) {
  return value.is_object() || is_array_of(value, std::mem_fn(&json::value::is_array));
}

bool is_order(const json::value& value) {
  if (value.is_string()) {
    return value.get_string().find_first_not_of(kServersLetters) == json::string::npos;
  }
  return is_array_of(value, [](const json::value& name) {
    return name.is_string() &&
           std::ranges::count(kServersSamplers, std::string_view(name.get_string())) > 0;
  });
}

struct ServerField {
  std::string_view name;
  bool (*reads)(const json::value&) = is_number;
};

constexpr auto kServerFields = std::to_array<ServerField>({
    {"temperature"},
    {"dynatemp_range"},
    {"dynatemp_exponent"},
    {"top_k"},
    {"top_p"},
    {"min_p"},
    {"min_keep"},
    {"typical_p"},
    {"top_n_sigma"},
    {"xtc_probability"},
    {"xtc_threshold"},
    {"repeat_penalty"},
    {"frequency_penalty"},
    {"presence_penalty"},
    {"repeat_last_n", is_penalty_window},
    {"dry_multiplier"},
    {"dry_base"},
    {"dry_allowed_length"},
    {"dry_penalty_last_n", is_dry_window},
    {"dry_sequence_breakers", is_breaker_list},
    {"mirostat"},
    {"mirostat_tau"},
    {"mirostat_eta"},
    {"adaptive_target"},
    {"adaptive_decay"},
    {"samplers", is_order},
    {"logit_bias", is_bias_list},
    {"ignore_eos", is_bool},
    {"seed"},
    {"n_probs"},
    {"post_sampling_probs", is_bool},
    {"reasoning_budget_tokens"},
    {"thinking_budget_tokens"},
});

const ServerField* server_field(std::string_view key) {
  const auto* field = std::ranges::find(kServerFields, key, &ServerField::name);
  return field != kServerFields.end() ? field : nullptr;
}

struct ToJson {
  json::value operator()(Stage stage) const { return json::string(name_of(stage)); }
  json::value operator()(Dialect dialect) const { return json::string(name_of(dialect)); }
  json::value operator()(DryRule rule) const { return json::string(name_of(rule)); }
  json::value operator()(const LogitBias& entry) const { return {entry.token, entry.bias}; }
  json::value operator()(const SequenceBias& entry) const {
    return json::array{(*this)(entry.tokens), entry.bias};
  }
  json::value operator()(const ForcedToken& entry) const { return {entry.position, entry.token}; }

  template <class T>
  json::value operator()(const std::optional<T>& value) const {
    return value ? (*this)(*value) : nullptr;
  }
  template <class T>
  json::value operator()(const std::vector<T>& values) const {
    json::array array;
    for (const T& value : values) array.push_back((*this)(value));
    return array;
  }
  // llama-server has no field of these types.
  json::value operator()(const LoopDetection& /*loops*/) const { return nullptr; }
  json::value operator()(const Overrides& /*overrides*/) const { return nullptr; }
  json::value operator()(const auto& plain) const { return json::value_from(plain); }
};

Settings parse_field(std::string_view key, const json::value& value) {
  // Never destroyed, since the relay's thread runs until the process ends.
  static const auto* const vocabulary = new Vocabulary(dropin::placeholder_vocabulary());
  json::object request;
  request[key] = value;
  return parse_settings(json::serialize(request), vocabulary);
}

// Whether the parser, given this field, passes over the field `name`.
bool passes_over(std::string_view name, std::string_view key, const json::value& value) {
  try {
    return std::ranges::count(parse_field(key, value).passed_over, name) > 0;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Role role_of(std::string_view key, const json::value& value) {
  if (server_has(key)) return Role::setting;
  if (std::ranges::count(kServersOwn, key) > 0) return Role::unrelated;
  const std::string_view name = canonical_name(key);
  if (name.empty()) return Role::unknown;
  if (std::ranges::count(setting_infos(), name, &SettingInfo::name) > 0) return Role::setting;
  // The parser passes over either of these when it comes alone.
  if (name == "dynatemp_low" || name == "dynatemp_high") return Role::setting;
  // The value may be a whole conversation, and any other gets the same answer.
  if (passes_over(key, key, 0)) return Role::unrelated;
  if (value.is_object() && passes_over("model", key, json::object{{"model", 0}})) {
    return Role::container;
  }
  // The parser translates the remaining fields into settings, or refuses them in these words.
  const bool is_lacking = complaint_about(key, value).find("tokendraw lacks") != std::string::npos;
  return is_lacking ? Role::lacking : Role::setting;
}

std::string complaint_about(std::string_view key, const json::value& value) {
  try {
    parse_field(key, value);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

bool is_secret(std::string_view key) {
  const auto setting = std::ranges::find(setting_infos(), canonical_name(key), &SettingInfo::name);
  return setting != setting_infos().end() && setting->is_secret;
}

bool server_has(std::string_view key) { return server_field(key) != nullptr; }

bool server_reads(std::string_view key, const json::value& value) {
  return server_has(key) && server_field(key)->reads(value);
}

json::object server_fields_of(const Settings& settings) {
  json::object fields;
  for (const SettingInfo& setting : setting_infos()) {
    if (!server_has(setting.name)) continue;
    const SettingValue value = settings.get(setting.name);
    if (value != setting.default_value) fields[setting.name] = std::visit(ToJson(), value);
  }
  return fields;
}

}  // namespace tokendraw::front
