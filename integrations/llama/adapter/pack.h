#pragma once

#include <llama.h>

#include <span>

#include "tokendraw/types.h"

namespace tokendraw::llama {

// Writes an entry for each logit above -infinity, by rising id, and returns how many. Their
// probabilities follow from the best one's.
std::size_t pack_survivors(std::span<const float> logits, const Candidate& best,
                           llama_token_data* entries);

}  // namespace tokendraw::llama
