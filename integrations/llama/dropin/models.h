// What the drop-in knows of the program's models. Any thread may ask.
#pragma once

#include <llama.h>

#include "tokendraw/vocabulary.h"

namespace tokendraw::dropin {

// Most constructors are not told the vocabulary's size. 0 until the program has looked at a model.
std::int32_t largest_vocabulary();

// Whether the program has read a row of logits from a context, so that its rows follow a prompt.
bool reads_logits();
void note_logits_read();

// Made once a model, so that requests share their resolved DRY breakers.
Vocabulary shared_vocabulary(const llama_vocab* vocab);

}  // namespace tokendraw::dropin
