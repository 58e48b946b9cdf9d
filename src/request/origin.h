// Tells what program a request was written for, where its fields show that.
#pragma once

#include "request/given_fields.h"

namespace tokendraw {

enum class Origin : std::uint8_t {
  unmarked,
  transformers,
  koboldcpp,
  webui,
  tabby,
  sglang,
  sillytavern,  // a text completion preset, which serves several engines
};

// The settings are the request's plain ones. Where they have a dialect, that settles any doubt.
// Otherwise it throws an Error that asks for one.
Origin origin_of(const GivenFields& given, const Settings& settings);

// Throws that Error for a SillyTavern preset.
Dialect dialect_of(Origin origin);

}  // namespace tokendraw
