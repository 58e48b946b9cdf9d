#pragma once

#include "backend/slot_store.h"

namespace tokendraw {

struct Batch::Impl {
  i32 n_vocab;
  i32 n_slots;
  BatchOptions options;
  std::unique_ptr<SlotStore> store;
  std::optional<i32> requested_top;
  bool counted_top = false;  // whether `requested_top` is up to date
};

}  // namespace tokendraw
