// A random request on a random head, for holding screened steps to dense ones.
#pragma once

#include "support/observation.h"
#include "support/random_head.h"

namespace tokendraw::test {

// Half are any request at all. The others keep to what a screen serves, after any edits.
Case case_for_head(Random& random, std::int32_t n_vocab);

// The head's dense row for a hidden state, with a mask or none.
Row dense_row(Random& random, const Head& head, const std::vector<float>& state);

}  // namespace tokendraw::test
