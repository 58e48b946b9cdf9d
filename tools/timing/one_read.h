#pragma once

#include "io/rows.h"
#include "timing/race.h"

namespace tokendraw::tools {

// The floor for any sampler: loads the first n_vocab logits of a row with the widest vectors.
Contender one_read(const Rows& rows, std::size_t n_vocab);

}  // namespace tokendraw::tools
