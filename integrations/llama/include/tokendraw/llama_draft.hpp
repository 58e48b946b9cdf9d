// The context of a drafter in llama.cpp. docs/memory.md is the manual.
#pragma once

#include <llama.h>

#include "tokendraw/types.h"

namespace tokendraw::llama {

enum class DraftKind : std::uint8_t {
  separate_model,
  multi_token_head,  // its context is made from the target's own model
};

// The parameters of a draft context, from those of the target's, whose n_ctx must not be 0. Use
// them for the real context and for any estimate of its memory. A decode may then ask for one
// output for each sequence and no more: llama.cpp aborts beyond n_outputs_max.
// `target_context` is for drafters that share its memory; an estimate has none to give.
TOKENDRAW_API llama_context_params draft_context_params(const llama_context_params& target,
                                                        DraftKind kind,
                                                        llama_context* target_context = nullptr);

}  // namespace tokendraw::llama
