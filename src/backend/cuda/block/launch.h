// What the host hands to the kernels, and how they lay out their memory.
#pragma once

#include "engine/verification/batch_rows.h"
#include "plan/step_plan.h"

namespace tokendraw::cuda {

// The rows of one launch, which bounds the scratch. A larger batch takes several launches.
inline constexpr i32 kMostRowsAtOnce = 256;
// The most blocks that share a row.
inline constexpr i32 kMostBlocksPerRow = 16;
// The groups that a pass lists at a time.
inline constexpr i32 kOpenCapacity = 4096;

// What one instruction loads or stores.
struct alignas(16) Quad {
  u32 words[4];
};

// A sum of weights, relative to `top`: see backend/cuda/passes/rough_mass.h.
struct alignas(8) RoughMass {
  static constexpr i32 kMostInRow = 16 * kMostBlocksPerRow;  // a warp each

  float top = -kLargest;
  float sum = 0;
};

// What a sequence runs in one phase.
struct Phase {
  StepPlan plan;
  Program program;
};

// A sequence on the device. An empty slot is all zero bytes.
struct alignas(16) Slot {
  SequenceState state;
  u32* spare = nullptr;
  const Phase* phases = nullptr;  // null where there is only one
  i32 phase = 0;                  // the one that the plan and the program are copies of
  bool is_steered = false;        // whether it has phases or can rewind
  StepPlan plan;
  Program program;

  [[nodiscard]] TD_FN bool is_empty() const { return program.n_vocab == 0; }

  // One thread calls it, after the history has changed.
  TD_OUTLINE void enter_phase(i32 next) {
    if (next == phase) return;
    phase = next;
    plan = phases[next].plan;
    program = phases[next].program;
  }
};

// What a row's sequence lets a step do, worked out while the row is being read.
struct alignas(8) RowRoute {
  bool has_sequence;
  Route kind;  // of those that give only the token
  std::uint8_t n_candidates;
  bool has_edits;  // before the route, in the row or as late bans
  bool accepts;
  bool edits_late;  // whether a long list may be edited in place of the row
  bool goes_on;     // after the token: with raw log-probabilities, a rewind or a change of phase
  bool has_crew;    // see backend/cuda/passes/crew.h
};

struct Shape {
  i32 n_blocks = 1;  // the blocks that read one row

  bool clustered = false;  // whether they send to the first; if not, the last to arrive goes on
  bool groups_in_shared = false;
  u16 most_groups_alone = 0;  // a pass that opens more is worth two cluster barriers
  u32 shared_bytes = 0;
};

// The start of a block's shared memory. The group arrays follow where they fit.
struct alignas(Arena::kAlignment) Shared {
  // What the candidates route and the race work in.
  struct RouteState {
    static constexpr i32 kBuckets = 128;
    static constexpr i32 kBins = 128;

    alignas(Quad) float bins[kBins];
    u64 score_keys[kMostUsualBest];
    // These start at zero.
    u32 counts[kBuckets];
    u32 bound;  // as sortable()
    u32 top;
    u32 n_open;
    u32 n_found;
    u32 n_scored;

    TD_FN void clear() { bound = top = n_open = n_found = n_scored = 0; }
  };

  // What a leader tells a block of its crew.
  struct alignas(8) Order {
    std::byte pass[64];
    i32 kind;
  };

  Key list[kListCapacity];
  RouteState route_state;
  Slot slot;
  Source source;
  Task task;
  Step step;
  RowRoute route;
  Slot* stored;
  Token* token_out;
  Draw* draw_out;
  u64 partial[32];  // a warp each
  u64 inbox;        // a barrier that counts the bytes that other blocks send
  Token drawn;      // by a planned route, where outputs are still to come
  u32 counter;
  u32 n_open;
  alignas(Quad) u16 open[kOpenCapacity];
  Shape shape;
  Order order;
  alignas(8) std::byte handed_in[kMostBlocksPerRow][48];  // the crew's reductions
};

// Offsets in one row's scratch. It starts with the group arrays, the maxima first. The overlay is
// touched only where a stage changes a logit.
struct RowLayout {
  u32 masses = 0;
  u32 gumbel_bounds = 0;
  u32 edited = 0;
  u32 overlay = 0;  // also the size of the group arrays
  u32 mask = 0;     // for one of the caller's that is short
  u32 row_bytes = 0;

  [[nodiscard]] TD_FN RoughMass* masses_after(float* maxima) const {
    return reinterpret_cast<RoughMass*>(reinterpret_cast<std::byte*>(maxima) + masses);
  }

  static RowLayout of(i32 n_vocab) {
    const i32 n_groups = ceil_div(n_vocab, kGroupSize);
    Arena arena;
    const auto end = [&](const void* /*array*/) { return static_cast<u32>(arena.size()); };
    return {end(arena.take<float>(n_groups)),
            end(arena.take<RoughMass>(RoughMass::kMostInRow)),
            end(arena.take<float>(n_groups)),
            end(arena.take<u64>(n_groups)),
            end(arena.take<float>(i64{n_groups} * kGroupSize)),
            end(arena.take<u32>(mask_words(n_vocab)))};
  }
};

struct Slots {
  Slot* table = nullptr;
  i32 count = 0;

  // Null where there is no such slot.
  [[nodiscard]] TD_FN Slot* at(i32 slot) const {
    return slot >= 0 && slot < count ? table + slot : nullptr;
  }
};

// The grid is shape.n_blocks by the launch's rows, which start at first_row.
struct StepLaunch {
  // What the first loads need fills the first line of the parameters, as each line is a cache miss.
  const std::byte* logits = nullptr;
  i64 row_bytes = 0;
  const u32* masks = nullptr;
  const i32* row_slots = nullptr;
  const RowJob* jobs = nullptr;  // a row each, in verification
  i32 n_vocab = 0;
  i32 first_row = 0;
  i32 share = 0;  // the groups that each block reads; a multiple of 4
  DType type = DType::f32;
  bool token_only = false;  // every stage runs, and only a row's options may ask about survivors
  bool proposes = false;
  bool may_weigh = false;  // a hint that some rows want their mass from the read

  bool runs_all = false;          // of the stages
  bool masks_are_padded = false;  // `masks` then lies in the scratch, as the launch's rows do
  i64 mask_stride = 0;
  Shape shape;
  Slots slots;
  RowLayout layout;
  u32* arrivals = nullptr;  // a row each, zero between launches
  BatchStep step;           // completed
  Trial proposal;

  [[nodiscard]] TD_FN RowJob job(i32 index) const {
    if (jobs != nullptr) return jobs[index];
    return {row_slots != nullptr ? row_slots[index] : index, index, index, nullptr};
  }
};

// Copies the short masks of a step's rows into their scratch, and bans the tokens past them.
struct PadLaunch {
  StepLaunch of;
};

// Changes sequences between steps, a block a row: first a roll-back, then a token.
struct AmendLaunch {
  Slots slots;
  i32 first_row = 0;
  const i32* row_slots = nullptr;  // null: row i has slot first_slot + i
  i32 first_slot = 0;
  i32 roll_back = 0;
  const Token* tokens = nullptr;
};

}  // namespace tokendraw::cuda
