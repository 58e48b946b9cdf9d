// Answers are checked before they are timed. A check that fails throws.
#pragma once

#include "steppers.h"

namespace tokendraw::bench {

// On every row, both draw from the same distribution, and the timed route gives the token of the
// route that lists it. Neither stepper may have taken a step.
void check_against(Tokendraw& ours, LlamaCpp& theirs);

void check_same_tokens(Tokendraw& first, Tokendraw& second);

}  // namespace tokendraw::bench
