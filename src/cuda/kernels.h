// The kernels' bodies, for a real block and for an emulated one.
#pragma once

#include "cuda/quick_step.h"
#include "cuda/read.h"

namespace tokendraw::cuda {

// Writes the first warp's draw and the sequence's new state.
template <class Hw>
TD_FN void conclude_step(const Draw& draw) {
  Shared& shared = Hw::shared();
  SequenceState& state = shared.slot.state;
  if (Hw::thread() >= kWarpSize) return;
  if (Hw::thread() == 0) {
    if (shared.token_out != nullptr) *shared.token_out = draw.token;
    if (shared.draw_out != nullptr) *shared.draw_out = draw;
    if (shared.route.accepts && draw.status == Status::ok) state.accept(draw.token);
  }
  Hw::warp_barrier();
  static_assert(sizeof(SequenceState) / sizeof(Quad) <= kWarpSize);
  if (draw.status != Status::no_sequence &&
      Hw::thread() < static_cast<i32>(sizeof(SequenceState) / sizeof(Quad))) {
    reinterpret_cast<Quad*>(shared.stored)[Hw::thread()] =
        reinterpret_cast<const Quad*>(&state)[Hw::thread()];
  }
}

template <class Hw>
TD_OUTLINE void whole_step() {
  Shared& shared = Hw::shared();
  Draw draw{shared.route.status};
  if (draw.status == Status::ok) {
    Hw::barrier();
    draw = run_step(Passes<Hw>(), shared.step, shared.slot.program, shared.task);
    Hw::barrier();
  }
  conclude_step<Hw>(draw);
}

// Keeps the compiler from joining two tests of a value, which would let it reorder their branches.
TD_FN float opaque(float value) {
#ifdef __CUDA_ARCH__
  asm volatile("add.f32 %0, %0, 0f00000000;" : "+f"(value));
#endif
  return value;
}

// Code that lies far into the kernel runs at half the speed on its first pass, which is most of a
// small batch's time. So the usual ways are in line, in the order of how usual they are.
template <class Hw>
TD_FN void run_block(const StepLaunch& launch) {
  using Way = QuickPlan::Way;
  const Order order = launch.order(launch.first_row + Hw::row());
  if (order.row < 0) return;
  const RawRow row = row_of(launch, order.row);
  const Share share = start_share<Hw>(launch, row);
  const Slot* stored = launch.may_weigh ? launch.slots.at(order.slot) : nullptr;
  const float scale = stored != nullptr ? stored->quick.read_scale : 0;

  const Shared& shared = Hw::shared();
  if (scale == 0) {
    if (!read_row<Hw, false>(launch, order, share, scale)) return;
    const Route route = shared.route;
    if (route.way != Way::none && route.has_edits) apply_early_edits<Hw>();
    if (route.way == Way::head || route.way == Way::late_edits) {
      const Token token = draw_from_head<Hw>(row, route);
      if (token != kNoToken) return conclude_step<Hw>({Status::ok, token});
    }
  }
  const bool weighs = opaque(scale) > 0;
  if (weighs && !read_row<Hw, true>(launch, order, share, scale)) return;
  // The race also takes over from a head that min_p leaves too long.
  if ((shared.route.way == Way::race || shared.route.way == Way::head) &&
      shared.slot.quick.weighing_scale > 0) {
    const Token token = QuickRace<Hw>::run(
        row, shared.route.has_edits, launch.layout.masses_after(Finds<Hw>::maxima()),
        weighs ? launch.shape.parts * Hw::kThreads / kWarpSize : 0);
    if (token != kNoToken) return conclude_step<Hw>({Status::ok, token});
  }
  whole_step<Hw>();
}

template <class Hw>
TD_FN void run_block(const AmendLaunch& launch) {
  BlockTeam<Hw> team;
  const i32 row = launch.first_row + Hw::row();
  Slot* slot = launch.slots.at(launch.row_slots != nullptr ? launch.row_slots[row]
                                                           : launch.first_slot + row);
  if (slot == nullptr || slot->is_empty()) return;
  SequenceState& state = slot->state;
  if (launch.roll_back > 0)
    state.roll_back_to(team, greater(state.history.length - launch.roll_back, 0));
  const Token token = launch.tokens != nullptr ? launch.tokens[row] : kNoToken;
  if (team.rank() != 0 || token < 0 || token >= slot->program.n_vocab) return;
  if (state.history.length < state.capacity) {
    state.accept(token);
  } else {
    state.overflowed = true;
  }
}

}  // namespace tokendraw::cuda
