// The kernels' bodies, for a real block and for an emulated one.
#pragma once

#include "backend/cuda/passes/read.h"
#include "backend/cuda/routes/candidates.h"

namespace tokendraw::cuda {

// Writes the first warp's draw and the sequence's new state. The crew has been dismissed.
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
TD_FN void dismiss_any_crew() {
  const Shared& shared = Hw::shared();
  if (shared.route.has_crew) Crew<Hw>::dismiss(shared.shape.n_blocks);
}

// All that the planned routes have left of a step.
template <class Hw>
TD_FN Draw rest_of_step() {
  Shared& shared = Hw::shared();
  if (!shared.route.has_sequence) return {Status::no_sequence};
  BlockTeam<Hw> team;
  SequenceState& state = shared.slot.state;
  const auto passes = Passes<Hw>::with_crew();
  once(team, [&] {
    shared.task.resolve(shared.slot.program);
    if (shared.drawn == kNoToken) state.last_route = Route::general;
  });
  if (shared.drawn != kNoToken) {
    const Draw draw{Status::ok, shared.drawn};
    return shared.task.logprobs == LogProbs::raw ? with_raw_logprobs(passes, shared.task, draw)
                                                 : draw;
  }
  state.make_room(team, shared.route.accepts ? 1 : 0);
  if (state.is_full(shared.route.accepts)) return {Status::history_full};
  const i32 listed = shared.route.edits_late ? list_long_with_late_edits<Hw>(passes) : 0;
  return run_step(passes, shared.step, shared.slot.program, shared.task, nullptr, listed);
}

// Every thread gets the draw, or the rewind that takes its place.
template <class Hw>
TD_OUTLINE Draw reviewed(Draw draw) {
  Shared& shared = Hw::shared();
  BlockTeam<Hw> team;
  SequenceState& state = shared.slot.state;
  once(team, [&] { shared.drawn = state.steering->review(state.history, draw).token; });
  if (taken_back_by(shared.drawn) > 0) draw = {Status::rewind, shared.drawn};
  if (shared.route.accepts) state.rewind(team, draw);
  return draw;
}

template <class Hw>
TD_OUTLINE void finish_step() {
  Shared& shared = Hw::shared();
  const SequenceState& state = shared.slot.state;
  Draw draw = rest_of_step<Hw>();
  Hw::barrier();
  dismiss_any_crew<Hw>();
  if (state.can_rewind() && shared.task.draws_next(shared.slot.program)) draw = reviewed<Hw>(draw);
  conclude_step<Hw>(draw, Hw::thread() == 0 ? state.last_route : Route::general);
  if (shared.slot.is_steered && Hw::thread() == 0) shared.stored->enter_phase(state.phase());
}

// What a block has left to do.
enum class Left : std::uint8_t {
  nothing,
  serving,   // in a crew
  routing,   // the routes that are out of line may serve
  stepping,  // finish_step
};

// After a planned route has left its token with the first warp. A row on the candidates route has
// a crew only for its outputs.
template <class Hw, bool kMayHaveCrew = false>
TD_FN Left conclude_route(Token token, Route route) {
  Shared& shared = Hw::shared();
  if (shared.route.goes_on) {
    if (Hw::thread() == 0) {
      shared.drawn = token;
      shared.slot.state.last_route = route;
    }
    return Left::stepping;
  }
  if constexpr (kMayHaveCrew) dismiss_any_crew<Hw>();
  conclude_step<Hw>({Status::ok, token}, route);
  return Left::nothing;
}

// The planned routes after edits, and the race where the read has not weighed the row.
template <class Hw>
TD_FN Left run_later_routes() {
  const Shared& shared = Hw::shared();
  const Route kind = shared.route.kind;
  if (kind == Route::general) return Left::stepping;
  Token token = shared.route.has_edits ? edit_and_draw_from_candidates<Hw>() : kNoToken;
  // The race also takes over where min_p leaves too many candidates.
  const bool races =
      token == kNoToken && kind != Route::late_edits && shared.slot.plan.weighing_scale > 0;
  if (races) token = FusedRace<Hw>::weigh_and_run();
  return token != kNoToken ? conclude_route<Hw, true>(token, races ? Route::race : kind)
                           : Left::stepping;
}

// The kernel's one call that needs many registers. As it comes last, none is kept across it.
template <class Hw>
TD_OUTLINE void finish_block(Left left, i32 n_blocks) {
  if (left == Left::serving) return Crew<Hw>::serve(n_blocks);
  if (left == Left::stepping || run_later_routes<Hw>() == Left::stepping) finish_step<Hw>();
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
// So the routes of rows without early edits are in line, with the most usual first.
template <class Hw>
TD_FN Left run_first_routes(const StepLaunch& launch) {
  const RowJob job = launch.job(launch.first_row + Hw::row());
  if (job.row < 0) return Left::nothing;
  const auto after_sending = [&] { return serves<Hw>(launch) ? Left::serving : Left::nothing; };
  Share share = start_share<Hw>(launch, job);
  const Shared& shared = Hw::shared();
  if (share.scale == 0) {
    if (!read_row<Hw, false>(launch, share)) return after_sending();
    const RowRoute route = shared.route;
    if (!route.has_edits && (route.kind == Route::candidates || route.kind == Route::late_edits)) {
      const Token token = draw_from_candidates<Hw, false>(route);
      if (token != kNoToken) return conclude_route<Hw>(token, shared.route.kind);
    }
    // With a plain `else`, the compiler would put the other read first.
    share = {.scale = opaque_zero()};
  }
  if (share.scale > 0) {
    if (!read_row<Hw, true>(launch, share)) return after_sending();
    if (shared.route.kind == Route::general) return Left::stepping;
    const Token token = FusedRace<Hw>::run(launch.layout.masses_after(TokenList<Hw>::maxima()),
                                           launch.shape.n_blocks * Hw::kThreads / kWarpSize);
    if (token != kNoToken) return conclude_route<Hw, true>(token, Route::race);
    return Left::stepping;
  }
  return Left::routing;
}

template <class Hw>
TD_FN void run_block(const StepLaunch& launch) {
  const Left left = run_first_routes<Hw>(launch);
  if (left != Left::nothing) finish_block<Hw>(left, launch.shape.n_blocks);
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
  const bool accepts = token >= 0 && token < slot->program.n_vocab;
  if (accepts) state.make_room(team, 1);
  team.sync();
  if (team.rank() != 0) return;
  if (accepts && state.history.length < state.capacity) {
    state.accept(token);
  } else if (accepts) {
    state.overflowed = true;
  }
  slot->enter_phase(state.phase());
}

}  // namespace tokendraw::cuda
