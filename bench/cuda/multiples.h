// Every stage, output and kind of verification, as a multiple of the usual chain in the same run.
#pragma once

#include <functional>
#include <string>

#include "batch.h"

namespace tokendraw::bench {

// Names are such as "/multiples/top_k-100/".
std::vector<std::string> names_of_multiples();

// Prints the table of those that are wanted. Returns whether all the results were the CPU's.
bool time_multiples(Inputs& inputs, const Timer& timer, const DeviceOptions& options,
                    const std::function<bool(const std::string&)>& is_wanted);

}  // namespace tokendraw::bench
