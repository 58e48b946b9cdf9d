// What the host hands to the kernels, and how they lay out their memory.
#pragma once

#include "engine/step.h"
#include "tokendraw/device.h"

namespace tokendraw::cuda {

// Rows past this many wait for a block that has finished, which bounds the scratch.
inline constexpr i32 kMostRowsAtOnce = 256;
// The groups that a pass lists at a time.
inline constexpr i32 kOpenCapacity = 4096;

// A sequence on the device. An empty slot is all zero bytes.
struct alignas(16) Slot {
  SequenceState state;
  u32* spare = nullptr;
  Program program;

  [[nodiscard]] TD_FN bool is_empty() const { return program.n_vocab == 0; }
};

// The start of a block's shared memory. GroupArrays follow where they fit.
struct alignas(Arena::kAlignment) Shared {
  Key list[kListCapacity];
  Slot slot;
  u64 partial[32];  // a warp each
  Draw result;
  u32 counter;
  u32 n_open;
  alignas(16) u16 open[kOpenCapacity];
};

struct GroupArrays {
  float* maxima;
  float* marks;
  u64* edited;

  TD_FN GroupArrays(Arena& arena, i32 n_vocab)
      : maxima(arena.take<float>(ceil_div(n_vocab, kGroupSize))),
        marks(arena.take<float>(ceil_div(n_vocab, kGroupSize))),
        edited(arena.take<u64>(ceil_div(n_vocab, kGroupSize))) {}
};

// The caller's scratch for one row. The overlay is touched only where a stage changes a logit.
struct RowScratch {
  GroupArrays groups;
  float* overlay;

  TD_FN RowScratch(Arena& arena, i32 n_vocab)
      : groups(arena, n_vocab),
        overlay(arena.take<float>(i64{ceil_div(n_vocab, kGroupSize)} * kGroupSize)) {}
};

template <class Arrays>
std::size_t bytes_of(i32 n_vocab) {
  Arena measure;
  [[maybe_unused]] const Arrays arrays(measure, n_vocab);
  return measure.size();
}

struct Shape {
  i32 parts = 1;           // the blocks that read one row
  bool clustered = false;  // whether they are a cluster; if not, the last to arrive goes on
  bool groups_in_shared = false;
  std::size_t shared_bytes = 0;
};

struct Slots {
  Slot* table = nullptr;
  i32 count = 0;

  // Null where there is no such slot.
  [[nodiscard]] TD_FN Slot* at(i32 slot) const {
    return slot >= 0 && slot < count ? table + slot : nullptr;
  }
};

// The grid is shape.parts by min(n_rows, kMostRowsAtOnce).
struct StepLaunch {
  DeviceStep step;  // with its strides filled in
  Slots slots;
  u32* arrivals = nullptr;  // a row each, zero between launches
  i32 n_vocab = 0;
  std::size_t row_scratch_bytes = 0;
  Shape shape;
};

// Changes sequences between steps, a block a row: first a roll-back, then a token.
struct AmendLaunch {
  Slots slots;
  i32 n_rows = 1;
  const i32* row_slots = nullptr;  // null: row i has slot first_slot + i
  i32 first_slot = 0;
  i32 roll_back = 0;
  const Token* tokens = nullptr;
};

}  // namespace tokendraw::cuda
