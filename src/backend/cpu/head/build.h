// Chooses a screen for a layer, from hidden states that it is likely to meet.
#pragma once

#include "backend/cpu/head/stored_screen.h"

namespace tokendraw::cpu {

// The weights and the bias are in host memory. It uses every core. The result is empty where no
// screen can be made: for a tiny layer, or numbers that are too extreme.
StoredScreen build_screen(const Matrix& weights, const Finish& finish, const HeadOptions& options,
                          std::span<const float> states);

}  // namespace tokendraw::cpu
