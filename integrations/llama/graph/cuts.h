// top_k, top_p and min_p as ggml operators: the one place where a stage is stated a second time.
#pragma once

#include <span>

#include "graph/operators.h"
#include "tokendraw/split.h"

namespace tokendraw::llama {

using split::Cut;

// Survivors first, in no order, and then removed tokens at -infinity.
struct Narrowed {
  Tensor logits;
  Tensor ids;  // i32
};

// The width of the result.
std::int64_t narrowed_width(std::span<const Cut> cuts, std::int64_t n_vocab);

// The row holds n_vocab logits, then -infinity up to a whole number of groups. A NaN anywhere in it
// makes every logit of the result NaN.
Narrowed apply_cuts(const Operators& ops, Tensor row, std::int64_t n_vocab,
                    std::span<const Cut> cuts);

}  // namespace tokendraw::llama
