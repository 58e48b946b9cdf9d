// Lays tokendraw's settings over a chain that llama-server built. The chain is the only record of
// what the server made of its flags, the model's metadata and its own fields of the request.
#pragma once

#include <llama.h>

#include <string_view>

#include "tokendraw/request.h"

namespace tokendraw::front {

// Whether the chain's members, as far as they use these two values, were given them.
bool was_made_with(const llama_sampler* chain, std::uint32_t seed, std::int32_t top_k);

// The settings of the chain's members, with a JSON request in place of those that it gives too.
// Throws Error, naming the field at fault.
Request request_of(const llama_sampler* chain, std::string_view overrides,
                   const Vocabulary& vocabulary);

// Makes the chain run the request in place of our members. The others, such as infill, run after
// its stages and before the draw. Throws Error if a stage that learns would have to precede them.
void replace_members(llama_sampler* chain, const Request& request, std::uint32_t seed);

}  // namespace tokendraw::front
