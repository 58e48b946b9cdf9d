// The ways in which front ends give the order of the stages.
#pragma once

#include "request/given_fields.h"

namespace tokendraw {

// Of several lists, the dialect's is read and the others are passed over. Every other setting is in
// place. Throws Error.
void read_order(const GivenFields& given, Settings& settings);

}  // namespace tokendraw
