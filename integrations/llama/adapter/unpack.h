// The passes over a whole candidate array, in vector code.
#pragma once

#include <llama.h>

#include <span>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw::llama {

// Copies the logits out. Returns whether each entry's id is its index.
bool unpack_in_order(std::span<const llama_token_data> entries, float* logits);

// Lists the indices, from `next` on, of entries whose logit is above the floor or NaN or whose id
// is not their index. It stops soon after it has `enough`, and returns where to go on from.
std::size_t list_above(float floor, std::span<const llama_token_data> entries, std::size_t next,
                       std::size_t enough, std::vector<Token>& found);

// Writes an entry for each logit above -infinity, by rising id, and returns how many. Their
// probabilities follow from the best one's.
std::size_t pack_survivors(std::span<const float> logits, const Candidate& best,
                           llama_token_data* entries);

}  // namespace tokendraw::llama
