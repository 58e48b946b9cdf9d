#pragma once

#include <optional>
#include <vector>

#include "backend/cpu/executor.h"
#include "backend/slot_store.h"

namespace tokendraw::cpu {

class Slots final : public SlotStore {
 public:
  // With no threads it borrows the calling thread's executor.
  Slots(i32 n_vocab, i32 n_slots, i32 n_threads);

  void join(i32 slot, const Sequence& sequence, Stream stream) override;
  void leave(i32 slot, Stream stream) override;
  [[nodiscard]] const Request* request_in(i32 slot) const override;
  Sequence read(i32 slot, Stream stream) override;

  void step(const BatchStep& step, const Trial* proposal) override;
  void verify(const BatchDrafts& drafts, Verification mode) override;
  void roll_back(i32 slot, i32 count, Stream stream) override;
  void accept(const Token* tokens, const i32* slots, i32 n_rows, Stream stream) override;

  // Null where the slot is empty or does not exist.
  Sequence* find(i32 slot);

 private:
  Sequence* find(const i32* slots, i32 row) { return find(slots != nullptr ? slots[row] : row); }
  // Does all that can fail, before any sequence changes.
  void prepare(const i32* slots, i32 n_rows, i32 n_new, bool draws);
  Executor& executor();

  i32 n_vocab_;
  std::vector<std::optional<Sequence>> sequences_;
  std::optional<Executor> executor_;
};

}  // namespace tokendraw::cpu
