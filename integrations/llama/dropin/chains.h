// Looks into llama.cpp's chains.
#pragma once

#include <vector>

#include "dropin/member.h"

namespace tokendraw::dropin {

// Null for a sampler that is not ours.
Member* member_of(const llama_sampler* sampler);

// The last member, if it draws and every member is ours. Otherwise null.
Member* drawing_member(llama_sampler* chain);

// Empty for a sampler that is no chain, and in a program that is left alone.
std::vector<llama_sampler*> members_of(const llama_sampler* sampler);

}  // namespace tokendraw::dropin
