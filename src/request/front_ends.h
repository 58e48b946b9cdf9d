// Gives a front end's request the meaning that it had there: its dialect, units and neutral values.
#pragma once

#include "request/given_fields.h"
#include "request/problems.h"

namespace tokendraw {

// Runs once every plain setting has been read, and before the translated fields.
void read_front_end(const GivenFields& given, Settings& settings, Problems& problems);

}  // namespace tokendraw
