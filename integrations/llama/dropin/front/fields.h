// Who reads each field of a request: llama-server, tokendraw or neither. llama-server's fields are
// listed in fields.cpp. tokendraw's are not: its parser is asked.
#pragma once

#include <boost/json/object.hpp>
#include <boost/json/value.hpp>
#include <string>
#include <string_view>

#include "tokendraw/settings.h"

namespace tokendraw::front {

namespace json = boost::json;

enum class Role : std::uint8_t {
  setting,    // tokendraw applies it, and llama-server may too
  container,  // an object of more fields, such as `extra_body`
  unrelated,  // no part of the sampler chain, such as `messages` or `grammar`
  lacking,    // another engine's setting, with a value that tokendraw cannot apply
  unknown,
};

Role role_of(std::string_view key, const json::value& value);

// What tokendraw's parser says against a request of this one field, or "". Ranges and token ids are
// checked later, with the model's vocabulary.
std::string complaint_about(std::string_view key, const json::value& value);

// Whether the field's value must never be logged.
bool is_secret(std::string_view key);

// Whether llama-server has a sampling field of exactly this name.
bool server_has(std::string_view key);
// Whether it also reads this form of value. It skips or refuses the other forms.
bool server_reads(std::string_view key, const json::value& value);

// The settings that llama-server has fields for, where they differ from tokendraw's defaults.
json::object server_fields_of(const Settings& settings);

}  // namespace tokendraw::front
