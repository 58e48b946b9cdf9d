// Spares llama.cpp's sampling loops the filling of their candidate array, which takes several times
// as long as our step.
//
// The loop of llama.cpp's tools fills the array from a backend sampler's narrowed row, if there is
// one. While it samples with a chain that is all ours, it gets a row of one placeholder instead.
// The chain reads the context's row in place, and the array is pointed at the survivors, as llama.h
// allows. If another sampler comes first, such as a grammar, the array is filled for it after all.
#pragma once

#include <llama.h>

#include "adapter/host.h"

namespace tokendraw::dropin {

// Null where the array holds candidates.
llama::DeferredRow* deferred_row_of(const llama_token_data_array& array);

// These come before and after the program applies any sampler to an array.
void before_applying(llama_sampler* sampler, llama_token_data_array& array);
void after_applying(const llama_sampler* sampler, llama_token_data_array& array);

}  // namespace tokendraw::dropin
