// Reads and checks what callers say about drafts.
#pragma once

#include "api/checks.h"
#include "api/sequence_impl.h"
#include "speculate/round.h"

namespace tokendraw {

inline void check_shape(Verification mode, bool is_tree) {
  if (mode > Verification::block) throw Error("verification: unknown mode");
  if (mode == Verification::block && is_tree) {
    throw Error("parents: block verification takes chains; verify a tree with shared noise");
  }
}

inline Trial proposal_at(i32 n_drafted) {
  return {.depth = within("n_drafted", n_drafted, 0, kMaxDraft)};
}

inline DraftView view_of(const Draft& draft, Verification mode) {
  const bool has_sets = !draft.sets.empty() && !draft.tokens.empty();
  return {.mode = mode,
          .size = static_cast<i32>(draft.tokens.size()),
          .set_size = has_sets ? static_cast<i32>(draft.sets.size() / draft.tokens.size()) : 0,
          .needs_conclusion =
              draft.sequence->impl().program().learns || draft.logprobs != LogProbs::none,
          .tokens = draft.tokens.data(),
          .parents = draft.parents.empty() ? nullptr : draft.parents.data(),
          .sets = has_sets ? draft.sets.data() : nullptr};
}

// The rows of a checked draft.
class HostRows {
 public:
  explicit HostRows(const Draft& draft)
      : draft_(&draft), n_vocab_(draft.sequence->request().n_vocab()) {}

  [[nodiscard]] Logits logits(i32 row) const {
    const Logits& all = draft_->logits;
    const i64 stride = draft_->row_stride != 0 ? draft_->row_stride : n_vocab_;
    const i64 offset = row * stride * static_cast<i64>(size_of(all.type));
    return {static_cast<const std::byte*>(all.data) + offset, static_cast<std::size_t>(n_vocab_),
            all.type};
  }

  [[nodiscard]] const u32* mask(i32 row) const {
    const i64 stride = draft_->mask_stride != 0 ? draft_->mask_stride : ceil_div(n_vocab_, 32);
    return draft_->masks.empty() ? nullptr : draft_->masks.data() + row * stride;
  }

  [[nodiscard]] std::span<Candidate> top(i32 output) const {
    const std::size_t share = draft_->top.size() / (draft_->tokens.size() + 1);
    return draft_->top.subspan(share * static_cast<std::size_t>(output), share);
  }

 private:
  const Draft* draft_;
  i32 n_vocab_;
};

}  // namespace tokendraw
