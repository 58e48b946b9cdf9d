#pragma once

#include "backend/sequence_impl.h"
#include "engine/verification/batch_rows.h"

namespace tokendraw {

// A back end's side of a Batch, whose header gives the contracts. Arguments have been checked.
class SlotStore {
 public:
  SlotStore() = default;
  SlotStore(const SlotStore&) = delete;
  SlotStore& operator=(const SlotStore&) = delete;
  virtual ~SlotStore() = default;

  virtual void join(i32 slot, const Sequence& sequence, Stream stream) = 0;
  virtual void leave(i32 slot, Stream stream) = 0;
  // Null for an empty slot.
  [[nodiscard]] virtual const Request* request_in(i32 slot) const = 0;
  virtual Sequence read(i32 slot, Stream stream) = 0;

  // A proposal, where there is one, replaces each draw.
  virtual void step(const BatchStep& step, const Trial* proposal) = 0;
  virtual void verify(const BatchDrafts& drafts, Verification mode) = 0;
  virtual void roll_back(i32 slot, i32 count, Stream stream) = 0;
  virtual void accept(const Token* tokens, const i32* slots, i32 n_rows, Stream stream) = 0;
};

}  // namespace tokendraw
