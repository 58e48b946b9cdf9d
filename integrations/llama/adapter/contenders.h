// Where a request starts with sparse edits and a top_k, few tokens can survive: the edited ones,
// and the best k of the rest. Picking those out of a candidate array is quicker than copying it.
#pragma once

#include <llama.h>

#include <span>
#include <vector>

#include "adapter/track.h"
#include "numeric/key.h"

namespace tokendraw::llama {

class Contenders {
 public:
  // Lists them, some perhaps twice. Returns false where they are too many to save time, and where
  // the array is not in id order or has a NaN.
  bool find(std::span<const llama_token_data> entries, Track& track, std::vector<Token>& ids);

 private:
  bool find_best(std::span<const llama_token_data> entries, std::size_t count);

  std::vector<split::TokenEdit> edits_;
  std::vector<Token> found_;
  std::vector<Key> best_;
};

}  // namespace tokendraw::llama
