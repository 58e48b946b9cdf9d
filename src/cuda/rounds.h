// Verification on a device. Launches of the step kernel alternate with those of a small one, which
// advances each sequence's round and writes its order for the next step.
#pragma once

#include "cuda/team.h"
#include "speculate/round.h"

namespace tokendraw::cuda {

struct Progress {
  Round<> round;
  Finding finding;
};

struct RoundLaunch {
  DeviceDrafts drafts;
  Verification mode = Verification::shared_noise;
  Slots slots;
  i32 first_row = 0;
  bool begins = true;
  // In the scratch, a sequence each.
  Progress* progress = nullptr;
  Order* orders = nullptr;
  Draw* draws = nullptr;
};

// The steps that a batch of drafts takes, before they are given their orders.
inline DeviceStep step_for(const DeviceDrafts& drafts) {
  return {.logits = drafts.logits,
          .type = drafts.type,
          .n_rows = drafts.n_sequences,
          .row_stride = drafts.row_stride,
          .masks = drafts.masks,
          .mask_stride = drafts.mask_stride,
          .accept = false,
          .logprobs = drafts.logprobs,
          .top = drafts.top,
          .top_size = drafts.top_size,
          .scratch = drafts.scratch,
          .scratch_bytes = drafts.scratch_bytes,
          .stream = drafts.stream};
}

TD_FN DraftView view_of(const RoundLaunch& launch, i32 index, const Program& program) {
  const DeviceDrafts& all = launch.drafts;
  const i64 first = all.by_position ? index : i64{index} * all.draft_length;
  return {.mode = launch.mode,
          .size = all.lengths != nullptr ? clamped(all.lengths[index], 0, all.draft_length)
                                         : all.draft_length,
          .set_size = all.set_size,
          .needs_conclusion = program.learns || all.logprobs != LogProbs::none,
          .stride = all.by_position ? all.n_sequences : 1,
          .tokens = all.tokens + first,
          .parents = all.parents != nullptr ? all.parents + first : nullptr,
          .sets = all.sets != nullptr ? all.sets + first * all.set_size : nullptr};
}

// `history` matters only where the verdict has new tokens.
template <class Team>
TD_FN void publish(Team& team, const DeviceDrafts& all, i32 index, Verdict verdict,
                   History history) {
  if (all.verdicts != nullptr && team.rank() == 0) all.verdicts[index] = verdict;
  if (all.new_tokens == nullptr) return;
  const i32 count = verdict.n_accepted + (verdict.status == Status::ok ? 1 : 0);
  Token* out = all.new_tokens + i64{index} * (all.draft_length + 1);
  team.each(all.draft_length + 1, [=](i32 i) {
    out[i] = i < count ? history.tokens[history.length - count + i] : Token{kNoToken};
  });
}

template <class Hw>
TD_FN void run_block(const RoundLaunch& launch) {
  BlockTeam<Hw> team;
  const DeviceDrafts& all = launch.drafts;
  const i32 index = launch.first_row + Hw::row();
  Progress& progress = launch.progress[index];
  if (!launch.begins && progress.round.is_over()) return;

  const i32 slot_index = all.slots != nullptr ? all.slots[index] : index;
  const i32 first_output = index * (all.draft_length + 1);
  Slot* slot = launch.slots.at(slot_index);
  Round<> round(Status::no_sequence);
  if (!launch.begins) {
    round = progress.round;
    const Draw draw = launch.draws[index];
    if (all.draws != nullptr && team.rank() == 0) all.draws[first_output + round.output()] = draw;
    round.advance(team, slot->state, draw);
  } else if (slot != nullptr && !slot->is_empty()) {
    round = Round<>(team, slot->state, view_of(launch, index, slot->program), &progress.finding);
  }

  once(team, [&] {
    progress.round = round;
    const i32 first_row = all.first_rows != nullptr ? all.first_rows[index] : first_output;
    launch.orders[index] = {.slot = slot_index,
                            .row = round.is_over() ? -1 : first_row + round.row(),
                            .output = first_output + round.output(),
                            .trial = progress.round.trial()};
  });
  if (round.is_over()) {
    publish(team, all, index, round.verdict(), slot != nullptr ? slot->state.history : History{});
  }
}

}  // namespace tokendraw::cuda
