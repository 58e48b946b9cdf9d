// A step's start: a row's blocks read it together, and one of them gets ready for the stages.
#pragma once

#include "backend/cuda/passes/rough_mass.h"
#include "backend/cuda/passes/scan.h"

namespace tokendraw::cuda {

template <class Hw>
TD_FN RawRow row_of(const StepLaunch& launch, i64 row) {
  const i64 mask_row = launch.masks_are_padded ? Hw::row() : row;
  const u32* mask =
      launch.masks != nullptr ? launch.masks + mask_row * launch.mask_stride : nullptr;
  return {launch.logits + row * launch.row_bytes, mask, launch.n_vocab, launch.type};
}

template <class Hw>
TD_FN std::byte* scratch_of(const StepLaunch& launch) {
  return static_cast<std::byte*>(launch.step.scratch) + i64{Hw::row()} * launch.layout.row_bytes;
}

template <class Hw>
TD_FN std::byte* group_arrays(const StepLaunch& launch) {
  return launch.shape.groups_in_shared ? reinterpret_cast<std::byte*>(&Hw::shared() + 1)
                                       : scratch_of<Hw>(launch);
}

// Each of a row's blocks decides this for itself, so it reads nothing that a step changes.
TD_FN bool has_crew(const StepLaunch& launch, const RowOptions& options, const Slot& slot) {
  const bool has_outputs =
      (options.logprobs != LogProbs::none) | (options.kept > 0) | options.processed;
  return launch.shape.clustered & !slot.is_empty() &
         (!slot.plan.opens_few | has_outputs | !launch.token_only);
}

TD_FN RowRoute route_of(const StepLaunch& launch, i32 index, const Slot& slot) {
  const StepPlan& plan = slot.plan;
  const RowOptions options = options_of(launch.step, index);
  const LogProbs logprobs = slot.program.resolved(options.logprobs);
  const bool has_room = launch.shape.groups_in_shared;
  const bool follows_plan =
      launch.token_only & has_room & plan.is_usual & !slot.state.is_full(launch.step.accept) &
      (logprobs != LogProbs::final) & (options.kept <= 0) & !options.processed;
  return {.has_sequence = !slot.is_empty(),
          .kind = follows_plan ? plan.route : Route::general,
          .n_candidates = static_cast<std::uint8_t>(plan.n_candidates),
          .has_edits = plan.early_edits > 0,
          .accepts = launch.step.accept,
          .edits_late = launch.runs_all && has_room && plan.route == Route::late_edits,
          .goes_on = logprobs != LogProbs::none || slot.is_steered,
          .has_crew = has_crew(launch, options, slot)};
}

// Whether a block that has handed its maxima over belongs to a crew.
template <class Hw>
TD_FN bool serves(const StepLaunch& launch) {
  if (!launch.shape.clustered) return false;
  const i32 index = launch.first_row + Hw::row();
  const Slot* slot = launch.slots.at(launch.job(index).slot);
  return slot != nullptr && has_crew(launch, options_of(launch.step, index), *slot);
}

// Fills in what the stages will need, a job to a warp. It does not sync.
template <class Hw>
TD_FN void prepare(const StepLaunch& launch, const RawRow& row, const RowJob& job) {
  Slot* stored = launch.slots.at(job.slot);
  static_assert(sizeof(Slot) / sizeof(Quad) <= Hw::kThreads);
  Shared& shared = Hw::shared();
  const i32 thread = Hw::thread();
  const i32 index = launch.first_row + Hw::row();
  Quad piece{};
  const bool copies = thread < static_cast<i32>(sizeof(Slot) / sizeof(Quad));
  if (copies && stored != nullptr) piece = reinterpret_cast<const Quad*>(stored)[thread];
  if (thread == Hw::kThreads - 1) {
    std::byte* groups = group_arrays<Hw>(launch);
    shared.source = {
        .data = row.data,
        .mask = row.mask,
        .n_vocab = row.n_vocab,
        .type = row.type,
        .maxima = reinterpret_cast<float*>(groups),
        .gumbel_bounds = reinterpret_cast<float*>(groups + launch.layout.gumbel_bounds),
        .edited = reinterpret_cast<u64*>(groups + launch.layout.edited),
        .overlay = reinterpret_cast<float*>(scratch_of<Hw>(launch) + launch.layout.overlay)};
  } else if (thread == Hw::kThreads - 1 - kWarpSize) {
    shared.task =
        task_of(launch.step, index, job.output, launch.proposes ? &launch.proposal : job.trial);
    if (shared.task.rank != nullptr) *shared.task.rank = 0;
    shared.route_state.clear();
    shared.shape = launch.shape;
  } else if (thread == Hw::kThreads - 1 - 2 * kWarpSize && stored != nullptr) {
    new (&shared.step) Step(step_of(stored->program, shared.slot.state,
                                    stored->state.noise(options_of(launch.step, index).attempt),
                                    row.mask, stored->spare));
  } else if (thread == Hw::kThreads - 1 - 3 * kWarpSize) {
    shared.stored = stored;
    shared.drawn = kNoToken;
    shared.token_out = launch.step.tokens != nullptr ? launch.step.tokens + index : nullptr;
    shared.draw_out = launch.step.draws != nullptr ? launch.step.draws + index : nullptr;
    shared.route = stored != nullptr ? route_of(launch, index, *stored) : RowRoute{};
  }
  if (thread < Shared::RouteState::kBuckets) shared.route_state.counts[thread] = 0;
  if (copies) reinterpret_cast<Quad*>(&shared.slot)[thread] = piece;
}

// What this block reads.
struct Share {
  RowJob job;
  i32 n_groups;
  i32 begin;
  i32 end;
  float scale;  // at which to weigh it, or 0
};

// Also prefetches the first bytes of the share, before anything else has to be worked out.
template <class Hw>
TD_FN Share start_share(const StepLaunch& launch, const RowJob& job) {
  const i32 n_groups = group_of(launch.n_vocab + kGroupSize - 1);
  const i32 begin = lesser(Hw::block_in_row() * launch.share, n_groups);
  const i32 end = lesser(begin + launch.share, n_groups);
  const i32 group_bytes = launch.type == DType::f32 ? 4 * kGroupSize : 2 * kGroupSize;
  const i32 ahead = begin * group_bytes + Hw::thread() * 128;
  if (ahead < (end - 1) * group_bytes)
    Hw::prefetch(launch.logits + job.row * launch.row_bytes + ahead);
  const Slot* stored = launch.may_weigh ? launch.slots.at(job.slot) : nullptr;
  return {job, n_groups, begin, end, stored != nullptr ? stored->plan.read_scale : 0};
}

// One of the row's blocks returns true, prepared and with all the maxima. With kWeighs it also has
// a mass from each of their warps.
template <class Hw, bool kWeighs>
TD_FN bool read_row(const StepLaunch& launch, const Share& share) {
  constexpr i32 kWarps = Hw::kThreads / kWarpSize;
  constexpr i32 kMassQuads = kWeighs ? kWarps * sizeof(RoughMass) / sizeof(Quad) : 0;
  static_assert(kWarps * kMostBlocksPerRow <= RoughMass::kMostInRow);
  const Shape& shape = launch.shape;
  const RawRow row = row_of<Hw>(launch, share.job.row);
  const auto quads_of = [](i32 n_groups) { return (n_groups + 3) >> 2; };
  const auto sends = [&] { return shape.clustered && Hw::block_in_row() != 0; };
  const auto get_ready = [&] {
    if (shape.clustered) {
      Hw::open_inbox(static_cast<u32>(quads_of(share.n_groups) - quads_of(share.end) +
                                      (shape.n_blocks - 1) * kMassQuads));
    }
    if (!sends()) prepare<Hw>(launch, row, share.job);
    const bool meets_in_scratch = shape.n_blocks > 1 && !shape.clustered;
    return reinterpret_cast<float*>(meets_in_scratch ? scratch_of<Hw>(launch)
                                                     : group_arrays<Hw>(launch));
  };
  float* maxima = nullptr;
  Hw::note_pass(share.end - share.begin);
  if constexpr (kWeighs) {
    maxima = get_ready();
    scan_and_weigh<Hw>(row, share.begin, share.end, share.scale, maxima,
                       launch.layout.masses_after(maxima) + Hw::block_in_row() * kWarps);
  } else {
    maxima = scan<Hw>(row, share.begin, share.end, get_ready);
  }
  Hw::barrier();
  if (shape.n_blocks == 1) return true;

  auto* quads = reinterpret_cast<Quad*>(&Hw::shared() + 1);
  const auto first_mass = static_cast<i32>(launch.layout.masses / sizeof(Quad));
  if (shape.clustered) {
    Hw::await_inboxes();
    const auto send = [=](i32 first, i32 count) {
      BlockTeam<Hw>::each(count, [=](i32 i) { Hw::send_to_first_block(quads + first + i); });
    };
    if (sends()) send(share.begin >> 2, quads_of(share.end - share.begin));
    if (kWeighs && sends()) send(first_mass + Hw::block_in_row() * kMassQuads, kMassQuads);
    if (!sends()) Hw::await_mail();
    return !sends();
  }
  u32* arrivals = launch.arrivals + Hw::row();
  const bool last =
      Hw::thread() == 0 && Hw::arrive(arrivals) + 1 == static_cast<u32>(shape.n_blocks);
  if (last) *arrivals = 0;
  if (!Hw::barrier_any(last)) return false;
  if (shape.groups_in_shared) {
    BlockTeam<Hw>::each(first_mass + shape.n_blocks * kMassQuads,
                        [=](i32 i) { quads[i] = reinterpret_cast<const Quad*>(maxima)[i]; });
    Hw::barrier();
  }
  return true;
}

}  // namespace tokendraw::cuda
