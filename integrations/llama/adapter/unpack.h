// The passes over a whole candidate array, in vector code.
#pragma once

#include <llama.h>

#include <span>

namespace tokendraw::llama {

// Copies the logits out while each entry's id is its index. Returns whether all of them were.
bool unpack_in_order(std::span<const llama_token_data> entries, float* logits);

}  // namespace tokendraw::llama
