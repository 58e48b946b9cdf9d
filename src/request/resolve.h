// The checks and look-ups that turn settings into something that stages can be made from.
#pragma once

#include <memory>
#include <vector>

#include "tokendraw/settings.h"
#include "tokendraw/vocabulary.h"

namespace tokendraw {

// Throws Error, naming the first field whose value or token id is out of range.
void validate(const Settings& settings, std::int32_t n_vocab);

// The request's DRY breakers as the words of a BreakerTable (sequence/breakers.h); never null.
// Requests with the same breakers and vocabulary get the same table.
std::shared_ptr<const std::vector<std::int32_t>> resolve_breakers(const Settings& settings,
                                                                  const Vocabulary* vocabulary);

}  // namespace tokendraw
