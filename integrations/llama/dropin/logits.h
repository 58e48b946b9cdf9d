// Stand-ins for the calls that read logits. Where a row holds a hidden state instead, its reader
// gets all the head's logits.
#pragma once

#include <llama.h>

#include "tokendraw/sampler.h"

namespace tokendraw::dropin {

// One of the context's rows, for a sampler of ours: its logits, or a head's row. Its data is null
// where the context has no such row.
Logits row_to_draw_from(llama_context* context, std::int32_t index);

}  // namespace tokendraw::dropin
