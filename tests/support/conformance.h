#pragma once

#include <string>

#include "support/random_case.h"

namespace tokendraw::test {

// Holds the sampler to the reference after every stage of every step. A token on the very edge of
// a cut may go either way, and the reference then goes on from the sampler's choice, so that no
// case is skipped. Names the first departure, and gives "" where there is none.
std::string departure_from_reference(const Case& given, Sampler& sampler);

}  // namespace tokendraw::test
