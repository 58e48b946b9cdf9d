// With `exec --head`: the heads that take the place of the program's output layers.
#pragma once

#include <llama.h>

#include "tokendraw/head.h"

namespace tokendraw::dropin {

bool wants_heads();

// Makes the model's head, unless that has been tried, and says what came of it.
void add_head(const llama_model* model);
void remove_head(const llama_model* model);

// Null where the context's model has none.
Head* head_of(const llama_context* context);

}  // namespace tokendraw::dropin
