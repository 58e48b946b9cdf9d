// Stand-ins for the calls that read logits, where a row holds a hidden state instead.
//
// llama.cpp's tools fill a candidate array from each row before any sampler sees it. They get a row
// of placeholders, which our sampler draws from through the head. A sampler that only bans tokens
// may come first. Any other sampler, and any other reader, gets all the head's logits.
#pragma once

#include <llama.h>

#include "adapter/host.h"

namespace tokendraw::dropin {

// The row that the array stands for, if it holds placeholders.
std::optional<llama::HiddenRow> hidden_row_of(const llama_token_data_array& array);

// Comes before a program applies a sampler to an array. `is_ours` says that tokendraw runs all of
// it.
void before_applying(const llama_sampler* sampler, bool is_ours, llama_token_data_array& array);
// No placeholder outlives a sampler of ours, even one that was off.
void replace_placeholders(llama_token_data_array& array);

}  // namespace tokendraw::dropin
