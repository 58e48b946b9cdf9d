// The kernels' bodies, for a real block and for an emulated one.
#pragma once

#include "cuda/quick_step.h"

namespace tokendraw::cuda {

TD_FN RawRow row_of(const StepLaunch& launch, i64 row) {
  const u32* mask =
      launch.masks != nullptr ? launch.masks + row * launch.step.mask_stride : nullptr;
  return {launch.logits + row * launch.row_bytes, mask, launch.n_vocab, launch.type};
}

TD_FN Task task_of(const DeviceStep& step, const Order& order) {
  const i64 row = order.output;
  return {.first_stage = step.first_stage,
          .last_stage = step.last_stage,
          .logprobs = step.logprobs,
          .kept = step.kept + row * step.kept_size,
          .top = step.top + row * step.top_size,
          .kept_capacity = step.kept_size,
          .top_capacity = step.top_size,
          .processed =
              step.processed != nullptr ? step.processed + row * step.processed_stride : nullptr,
          .trial = order.trial};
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

TD_FN Route route_of(const StepLaunch& launch, const Slot& slot) {
  const SequenceState& state = slot.state;
  const bool is_full =
      (state.history.length == state.capacity) & (launch.step.accept | state.overflowed);
  const bool is_quick = launch.token_only & launch.shape.groups_in_shared & !is_full;
  const Status room = is_full ? Status::history_full : Status::ok;
  const QuickPlan& plan = slot.quick;
  return {slot.is_empty() ? Status::no_sequence : room, is_quick ? plan.way : QuickPlan::Way::none,
          static_cast<std::uint8_t>(plan.head), plan.early_edits > 0, launch.step.accept};
}

// Fills in what the stages will need, a job to a warp. It does not sync.
template <class Hw>
TD_FN void prepare(const StepLaunch& launch, const RawRow& row, const Order& order) {
  const Slot* stored = launch.slots.at(order.slot);
  static_assert(sizeof(Slot) / sizeof(Quad) <= Hw::kThreads);
  Shared& shared = Hw::shared();
  const i32 thread = Hw::thread();
  Quad part{};
  const bool copies = thread < static_cast<i32>(sizeof(Slot) / sizeof(Quad));
  if (copies && stored != nullptr) part = reinterpret_cast<const Quad*>(stored)[thread];
  if (thread == Hw::kThreads - 1) {
    std::byte* groups = group_arrays<Hw>(launch);
    shared.source = {
        .data = row.data,
        .mask = row.mask,
        .n_vocab = row.n_vocab,
        .type = row.type,
        .maxima = reinterpret_cast<float*>(groups),
        .marks = reinterpret_cast<float*>(groups + launch.layout.marks),
        .edited = reinterpret_cast<u64*>(groups + launch.layout.edited),
        .overlay = reinterpret_cast<float*>(scratch_of<Hw>(launch) + launch.layout.overlay)};
  } else if (thread == Hw::kThreads - 1 - kWarpSize) {
    shared.task = task_of(launch.step, order);
    shared.head.clear();
  } else if (thread == Hw::kThreads - 1 - 2 * kWarpSize && stored != nullptr) {
    new (&shared.step)
        Step(step_of(stored->program, shared.slot.state,
                     noise_of(stored->state, launch.step.attempt), row.mask, stored->spare));
  } else if (thread == Hw::kThreads - 1 - 3 * kWarpSize) {
    const i32 index = launch.first_row + Hw::row();
    shared.token_out = launch.step.tokens != nullptr ? launch.step.tokens + index : nullptr;
    shared.draw_out = launch.step.draws != nullptr ? launch.step.draws + index : nullptr;
    shared.route =
        stored != nullptr ? route_of(launch, *stored) : Route{.status = Status::no_sequence};
  }
  if (thread < Shared::Head::kBuckets) shared.head.counts[thread] = 0;
  if (copies) reinterpret_cast<Quad*>(&shared.slot)[thread] = part;
}

// The scale at which the read weighs the row, or 0 where it does not.
TD_FN float weighing_scale(const StepLaunch& launch, const Order& order) {
  const Slot* stored = launch.slots.at(order.slot);
  return stored != nullptr ? stored->quick.scale_for_read() : 0;
}

// The row's blocks read it together. One of them returns true, prepared and with all the maxima and
// any masses.
template <class Hw>
TD_FN bool read_row(const StepLaunch& launch, const Order& order, i32& n_masses) {
  constexpr i32 kWarps = Hw::kThreads / kWarpSize;
  static_assert(kWarps * kMostParts <= RoughMass::kMostInRow);
  const Shape& shape = launch.shape;
  const RawRow row = row_of(launch, order.row);
  const i32 n_groups = (launch.n_vocab + kGroupSize - 1) >> 6;
  const i32 begin = lesser(Hw::part() * launch.share, n_groups);
  const i32 end = lesser(begin + launch.share, n_groups);
  // Starts the first round's misses before anything else has to be worked out.
  const i32 group_bytes = launch.type == DType::f32 ? 4 * kGroupSize : 2 * kGroupSize;
  const i32 ahead = begin * group_bytes + Hw::thread() * 128;
  if (ahead < (end - 1) * group_bytes)
    Hw::prefetch(static_cast<const std::byte*>(row.data) + ahead);

  const float scale = launch.may_weigh ? weighing_scale(launch, order) : 0;
  const i32 mass_quads = scale > 0 ? kWarps * i32{sizeof(RoughMass)} / i32{sizeof(Quad)} : 0;
  n_masses = scale > 0 ? kWarps * shape.parts : 0;
  const auto sends = [&] { return shape.clustered && Hw::part() != 0; };
  float* maxima = scan<Hw>(row, begin, scale > 0 ? begin : end, [&] {
    if (shape.clustered) {
      Hw::open_inbox(static_cast<u32>(((n_groups + 3) >> 2) - ((end + 3) >> 2) +
                                      (shape.parts - 1) * mass_quads));
    }
    if (!sends()) prepare<Hw>(launch, row, order);
    const bool meets_in_scratch = shape.parts > 1 && !shape.clustered;
    return reinterpret_cast<float*>(meets_in_scratch ? scratch_of<Hw>(launch)
                                                     : group_arrays<Hw>(launch));
  });
  if (scale > 0) {
    scan_and_weigh<Hw>(row, begin, end, scale, maxima,
                       launch.layout.masses_after(maxima) + Hw::part() * kWarps);
  }
  Hw::barrier();
  if (shape.parts == 1) return true;

  // Each block's maxima, and then its masses.
  auto* quads = reinterpret_cast<Quad*>(&Hw::shared() + 1);
  const auto first_mass = static_cast<i32>(launch.layout.masses / sizeof(Quad));
  if (shape.clustered) {
    Hw::await_inboxes();
    if (sends()) {
      const i32 n_own = (end - begin + 3) >> 2;
      BlockTeam<Hw>::each(n_own + mass_quads, [=](i32 i) {
        const i32 shift = i < n_own ? begin >> 2 : first_mass + Hw::part() * mass_quads - n_own;
        Hw::send_to_first_block(quads + shift + i);
      });
    }
    if (!sends()) Hw::await_mail();
    return !sends();
  }
  u32* arrivals = launch.arrivals + Hw::row();
  const bool last = Hw::thread() == 0 && Hw::arrive(arrivals) + 1 == static_cast<u32>(shape.parts);
  if (last) *arrivals = 0;
  if (!Hw::barrier_any(last)) return false;
  if (shape.groups_in_shared) {
    BlockTeam<Hw>::each(first_mass + shape.parts * mass_quads,
                        [=](i32 i) { quads[i] = reinterpret_cast<const Quad*>(maxima)[i]; });
    Hw::barrier();
  }
  return true;
}

template <class Hw>
TD_OUTLINE Draw whole_step() {
  Shared& shared = Hw::shared();
  Hw::barrier();
  const Draw draw = run_step(Passes<Hw>(), shared.step, shared.slot.program, shared.task);
  Hw::barrier();
  return draw;
}

template <class Hw>
TD_FN void run_block(const StepLaunch& launch) {
  const Order order = launch.order(launch.first_row + Hw::row());
  i32 n_masses = 0;
  if (order.row < 0 || !read_row<Hw>(launch, order, n_masses)) return;

  Shared& shared = Hw::shared();
  SequenceState& state = shared.slot.state;
  const Route route = shared.route;
  Draw draw{route.status};
  const bool is_done =
      route.way != QuickPlan::Way::none &&
      quick_step<Hw>(row_of(launch, order.row), route,
                     launch.layout.masses_after(Finds<Hw>::maxima()), n_masses, draw.token);
  if (!is_done && route.status == Status::ok) draw = whole_step<Hw>();
  if (Hw::thread() >= kWarpSize) return;
  if (Hw::thread() == 0) {
    if (shared.token_out != nullptr) *shared.token_out = draw.token;
    if (shared.draw_out != nullptr) *shared.draw_out = draw;
    if (route.accepts && draw.status == Status::ok) state.accept(draw.token);
  }
  Hw::warp_barrier();
  static_assert(sizeof(SequenceState) / sizeof(Quad) <= kWarpSize);
  if (draw.status != Status::no_sequence &&
      Hw::thread() < static_cast<i32>(sizeof(SequenceState) / sizeof(Quad))) {
    reinterpret_cast<Quad*>(launch.slots.table + order.slot)[Hw::thread()] =
        reinterpret_cast<const Quad*>(&state)[Hw::thread()];
  }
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
