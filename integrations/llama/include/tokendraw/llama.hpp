// tokendraw for programs that use llama.cpp. docs/llama-cpp.md is the manual.
#pragma once

#include <llama.h>

#include "tokendraw/tokendraw.hpp"

namespace tokendraw::llama {

// The model's token texts as llama.cpp's DRY sees them, its tokenizer and its end-of-generation
// tokens. The result must not outlive the model.
TOKENDRAW_API Vocabulary make_vocabulary(const llama_vocab* vocab);

}  // namespace tokendraw::llama
