// Splits a request's body between llama-server and a ticket.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "dropin/front/ticket.h"

namespace tokendraw::front {

// The endpoints that generate, by which sampling fields they hand on.
enum class Endpoint : std::uint8_t {
  completion,  // all of llama-server's
  chat,        // those, and it finds the thinking markers in the chat template
  anthropic,   // only temperature, top_k and top_p
};

// `target` is a path with any prefix and query.
std::optional<Endpoint> endpoint_of(std::string_view target);

// Whether the file of `--request` is a JSON object, which the front can merge with a body.
bool can_read_defaults();

// Fills the ticket with the settings that the server would lose, and with the defaults. If there
// are any, issues it and returns the body that carries its number. Otherwise the body stays as it
// is.
std::optional<std::string> rewrite_body(std::string_view body, Endpoint endpoint,
                                        const std::shared_ptr<Ticket>& ticket);

}  // namespace tokendraw::front
