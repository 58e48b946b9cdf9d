// Stands in for `common_sampler_init`, with which llama-server makes each request's sampler, and
// redeems tickets there.
#pragma once

namespace tokendraw::front {

// True once the server has made the samplers of its defaults, in the way that we know.
bool redeems_tickets();

}  // namespace tokendraw::front
