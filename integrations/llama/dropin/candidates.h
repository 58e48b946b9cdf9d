#pragma once

#include <llama.h>

#include <memory>
#include <vector>

namespace tokendraw::dropin {

template <class T>
struct LeaveUnwritten : std::allocator<T> {
  void construct(T* /*place*/) {}
};

// Growing it writes nothing, so room for a whole vocabulary costs only the pages that are used.
using Candidates = std::vector<llama_token_data, LeaveUnwritten<llama_token_data>>;

}  // namespace tokendraw::dropin
