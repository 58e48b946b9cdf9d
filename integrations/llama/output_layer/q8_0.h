#pragma once

#include <cstdint>

namespace tokendraw::llama {

// ggml's own decoder, to the bit, but vectorised: ggml builds that one for the plainest processor.
void decode_q8_0(const void* row, float* weights, std::int64_t width);

}  // namespace tokendraw::llama
