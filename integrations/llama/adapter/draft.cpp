#include "llama_compat.h"
#include "tokendraw/llama_draft.hpp"

namespace tokendraw::llama {

llama_context_params draft_context_params(const llama_context_params& target, DraftKind kind,
                                          llama_context* target_context) {
  if (target.n_ctx == 0) {
    throw Error("n_ctx: give the target's real size, since 0 would mean the draft model's own");
  }
  llama_context_params draft = target;
  draft.ctx_type =
      kind == DraftKind::multi_token_head ? LLAMA_CONTEXT_TYPE_MTP : LLAMA_CONTEXT_TYPE_DEFAULT;
  draft.n_rs_seq = 0;        // snapshots serve the target's rejected rows
  draft.embeddings = false;  // they would make every token an output
  draft.samplers = nullptr;  // a chain serves one context
  draft.n_samplers = 0;
  set_outputs_per_sequence(draft, 1);
  set_other_context(draft, target_context);
  return draft;
}

}  // namespace tokendraw::llama
