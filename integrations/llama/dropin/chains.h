// Looks into llama.cpp's chains.
#pragma once

#include <vector>

#include "dropin/member.h"

namespace tokendraw::dropin {

// Null for a sampler that is not ours.
Member* member_of(const llama_sampler* sampler);

// Empty for a sampler that is no chain, and in a program that is left alone.
std::vector<llama_sampler*> members_of(const llama_sampler* sampler);

}  // namespace tokendraw::dropin
