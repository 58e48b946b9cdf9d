#pragma once

#include <llama-cpp.h>

#include <cstdint>

namespace tokendraw::bench {

// A tiny model whose weights are all zero. It gives llama.cpp's contexts rows of any width.
llama_model_ptr empty_model(std::int32_t n_vocab);

}  // namespace tokendraw::bench
