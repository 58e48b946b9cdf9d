// The kernels' bodies, for a real block and for an emulated one.
#pragma once

#include "backend/cuda/passes/read.h"
#include "backend/cuda/routes/candidates.h"

namespace tokendraw::cuda {

// Writes the first warp's draw and the sequence's new state.
template <class Hw>
TD_FN void conclude_step(const Draw& draw, Route route) {
  Shared& shared = Hw::shared();
  SequenceState& state = shared.slot.state;
  if (Hw::thread() >= kWarpSize) return;
  if (Hw::thread() == 0) {
    if (shared.token_out != nullptr) *shared.token_out = draw.token;
    if (shared.draw_out != nullptr) *shared.draw_out = draw;
    state.last_route = route;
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
    BlockTeam<Hw> team;
    SequenceState& state = shared.slot.state;
    once(team, [&] { shared.task.resolve(shared.slot.program); });
    state.make_room(team, shared.route.accepts ? 1 : 0);
    draw = state.is_full(shared.route.accepts)
               ? Draw{Status::history_full}
               : run_step(Passes<Hw>(), shared.step, shared.slot.program, shared.task);
    Hw::barrier();
  }
  conclude_step<Hw>(draw, Route::general);
}

// A zero that the compiler cannot see through.
TD_FN float opaque_zero() {
  float zero = 0;
#ifdef __CUDA_ARCH__
  asm volatile("add.f32 %0, %0, %0;" : "+f"(zero));
#endif
  return zero;
}

// A small batch spends much of its time fetching instructions, and more the further apart they lie.
// So the planned routes are in line, with the most usual first, and the general one is out of line.
template <class Hw>
TD_FN void run_block(const StepLaunch& launch) {
  const RowJob job = launch.job(launch.first_row + Hw::row());
  if (job.row < 0) return;
  Share share = start_share<Hw>(launch, job);
  const Shared& shared = Hw::shared();
  if (share.scale == 0) {
    if (!read_row<Hw, false>(launch, share)) return;
    const RowRoute route = shared.route;
    if (!route.has_edits && (route.kind == Route::candidates || route.kind == Route::late_edits)) {
      const Token token = draw_from_candidates<Hw, false>(route);
      if (token != kNoToken) return conclude_step<Hw>({Status::ok, token}, shared.route.kind);
    }
    // With a plain `else`, the compiler would put the other read first.
    share = {.scale = opaque_zero()};
  }
  if (share.scale > 0 && !read_row<Hw, true>(launch, share)) return;
  if (shared.route.has_edits && shared.route.kind != Route::general) {
    const Token token = edit_and_draw_from_candidates<Hw>();
    if (token != kNoToken) return conclude_step<Hw>({Status::ok, token}, shared.route.kind);
  }
  // The race also takes over where min_p leaves too many candidates.
  if ((shared.route.kind == Route::race || shared.route.kind == Route::candidates) &&
      shared.slot.plan.weighing_scale > 0) {
    const Token token =
        FusedRace<Hw>::run(RawRow::of(shared.source), shared.route.has_edits,
                           launch.layout.masses_after(TokenList<Hw>::maxima()),
                           share.scale > 0 ? launch.shape.n_blocks * Hw::kThreads / kWarpSize : 0);
    if (token != kNoToken) return conclude_step<Hw>({Status::ok, token}, Route::race);
  }
  whole_step<Hw>();
}

template <class Hw>
TD_FN void run_block(const PadLaunch& pad) {
  const StepLaunch& launch = pad.of;
  const i64 row = launch.job(launch.first_row + Hw::row()).row;
  if (row < 0) return;
  const i32 n_given = launch.step.mask_words;
  const u32* given = launch.step.masks + row * launch.step.mask_stride;
  auto* padded = reinterpret_cast<u32*>(scratch_of<Hw>(launch) + launch.layout.mask);
  BlockTeam<Hw>::each(mask_words(launch.n_vocab),
                      [=](i32 i) { padded[i] = i < n_given ? given[i] : 0; });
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
  if (token < 0 || token >= slot->program.n_vocab) return;
  state.make_room(team, 1);
  team.sync();
  if (team.rank() != 0) return;
  if (state.history.length < state.capacity) {
    state.accept(token);
  } else {
    state.overflowed = true;
  }
}

}  // namespace tokendraw::cuda
