// The kernels' bodies, for a real block and for an emulated one.
#pragma once

#include "cuda/passes.h"

namespace tokendraw::cuda {

// Copies a struct between global and shared memory, 16 bytes a thread. It does not sync.
template <class Hw>
TD_FN void copy_slot(Slot* to, const Slot* from, std::size_t bytes) {
  BlockTeam<Hw>::each(static_cast<i32>(ceil_div(bytes, sizeof(Quad))), [=](i32 i) {
    reinterpret_cast<Quad*>(to)[i] =
        from != nullptr ? reinterpret_cast<const Quad*>(from)[i] : Quad{};
  });
}

// A row of the batch, and the memory that its blocks work in.
template <class Hw>
TD_FN Source source_of(const StepLaunch& launch, i64 row) {
  const DeviceStep& step = launch.step;
  Arena in_scratch(static_cast<std::byte*>(step.scratch) +
                   static_cast<std::size_t>(Hw::first_row()) * launch.row_scratch_bytes);
  const RowScratch scratch(in_scratch, launch.n_vocab);
  Arena in_shared(reinterpret_cast<std::byte*>(&Hw::shared() + 1));
  const GroupArrays groups =
      launch.shape.groups_in_shared ? GroupArrays(in_shared, launch.n_vocab) : scratch.groups;
  const bool meet_in_scratch = launch.shape.parts > 1 && !launch.shape.clustered;
  return {.data = static_cast<const std::byte*>(step.logits) +
                  row * step.row_stride * (step.type == DType::f32 ? 4 : 2),
          .mask = step.masks != nullptr ? step.masks + row * step.mask_stride : nullptr,
          .n_vocab = launch.n_vocab,
          .type = step.type,
          .maxima = meet_in_scratch ? scratch.groups.maxima : groups.maxima,
          .marks = groups.marks,
          .edited = groups.edited,
          .overlay = scratch.overlay};
}

TD_FN Task task_of(const DeviceStep& step, i64 row) {
  return {.first_stage = step.first_stage,
          .last_stage = step.last_stage,
          .attempt = step.attempt,
          .logprobs = step.logprobs,
          .kept = step.kept + row * step.kept_size,
          .top = step.top + row * step.top_size,
          .kept_capacity = step.kept_size,
          .top_capacity = step.top_size,
          .processed =
              step.processed != nullptr ? step.processed + row * step.processed_stride : nullptr};
}

// The row's blocks read it together. One of them returns true, with all the maxima and the slot.
template <class Hw>
TD_FN bool read_row(const StepLaunch& launch, const Source& source, i32 row, Slot*& slot) {
  const Shape& shape = launch.shape;
  if (shape.clustered) Hw::cluster_started();
  const i32 slot_index = launch.step.slots != nullptr ? launch.step.slots[row] : row;
  const i32 begin = (source.n_groups() * Hw::part()) >> lowest_bit(static_cast<u64>(shape.parts));
  const i32 end =
      (source.n_groups() * (Hw::part() + 1)) >> lowest_bit(static_cast<u64>(shape.parts));
  float* maxima =
      shape.clustered && shape.groups_in_shared ? Hw::in_first_block(source.maxima) : source.maxima;
  scan<Hw>(source, begin, end, maxima, [&] {
    if (!shape.clustered || Hw::part() == 0)
      copy_slot<Hw>(&Hw::shared().slot, launch.slots.at(slot_index), sizeof(Slot));
    // No block may write to the first one's shared memory before it has started.
    if (shape.clustered) Hw::cluster_wait();
  });
  slot = launch.slots.at(slot_index);

  if (shape.clustered) {
    Hw::cluster_arrive();
    if (Hw::part() != 0) return false;
    Hw::cluster_wait();
    return true;
  }
  Hw::barrier();
  if (shape.parts == 1) return true;
  u32* arrivals = launch.arrivals + row;
  const bool last = Hw::thread() == 0 && Hw::arrive(arrivals) + 1 == static_cast<u32>(shape.parts);
  if (last) *arrivals = 0;
  return BlockTeam<Hw>::max(last ? 1U : 0U) != 0;
}

template <class Hw>
TD_FN void step_row(const StepLaunch& launch, i32 row) {
  const DeviceStep& step = launch.step;
  const Source source = source_of<Hw>(launch, row);
  Slot* stored = nullptr;
  if (!read_row<Hw>(launch, source, row, stored)) return;

  Slot& slot = Hw::shared().slot;
  SequenceState& state = slot.state;
  Draw draw;
  if (slot.is_empty()) {
    draw.status = Status::no_sequence;
  } else if (state.history.length == state.capacity && (step.accept || state.overflowed)) {
    draw.status = Status::history_full;
  } else {
    draw = run_step(Passes<Hw>(source), slot.program, state, task_of(step, row), slot.spare);
  }
  Hw::barrier();
  if (Hw::thread() == 0) {
    if (step.tokens != nullptr) step.tokens[row] = draw.token;
    if (step.draws != nullptr) step.draws[row] = draw;
    if (step.accept && draw.status == Status::ok) state.accept(draw.token);
  }
  Hw::barrier();
  if (!slot.is_empty()) copy_slot<Hw>(stored, &slot, sizeof(SequenceState));
}

template <class Hw>
TD_FN void run_block(const StepLaunch& launch) {
  TD_NO_UNROLL
  for (i32 row = Hw::first_row(); row < launch.step.n_rows; row += kMostRowsAtOnce) {
    if (row >= kMostRowsAtOnce) Hw::barrier();
    step_row<Hw>(launch, row);
  }
}

template <class Hw>
TD_FN void run_block(const AmendLaunch& launch) {
  BlockTeam<Hw> team;
  for (i32 row = Hw::first_row(); row < launch.n_rows; row += kMostRowsAtOnce) {
    Slot* slot = launch.slots.at(launch.row_slots != nullptr ? launch.row_slots[row]
                                                             : launch.first_slot + row);
    if (slot == nullptr || slot->is_empty()) continue;
    SequenceState& state = slot->state;
    if (launch.roll_back > 0)
      state.roll_back_to(team, greater(state.history.length - launch.roll_back, 0));
    const Token token = launch.tokens != nullptr ? launch.tokens[row] : kNoToken;
    if (team.rank() != 0 || token < 0 || token >= slot->program.n_vocab) continue;
    if (state.history.length < state.capacity) {
      state.accept(token);
    } else {
      state.overflowed = true;
    }
  }
}

}  // namespace tokendraw::cuda
