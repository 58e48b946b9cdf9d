// llama.cpp's own samplers for a request: what audits, tests and benchmarks compare with.
#pragma once

#include <llama-cpp.h>

#include "tokendraw/request.h"

namespace tokendraw::llama {

struct StockOptions {
  const llama_vocab* vocab = nullptr;  // for DRY's breakers; without it there are none
  std::int32_t context_size = 4096;    // what a window of -1 stands for
  bool draws = true;                   // whether the chain ends by selecting a token
};

// A chain of llama.cpp's samplers for the request's stages, or null where it lacks one of them.
llama_sampler_ptr make_stock_chain(const Request& request, const StockOptions& options = {});

}  // namespace tokendraw::llama
