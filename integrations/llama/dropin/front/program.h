// What the front knows of the process that it was loaded into.
#pragma once

#include <string>

namespace tokendraw::front {

// Only llama-server gets a front.
bool is_llama_server();

// Whether its flags or environment ask for TLS, which the front cannot read.
bool uses_tls();

// The JSON of `tokendraw exec --request`, or "".
const std::string& default_request();
// The text of that file where it is a preset, or "".
const std::string& default_preset();

}  // namespace tokendraw::front
