// Verification on a device. Launches of the step kernel alternate with those of a small one, which
// advances each sequence's round and writes its job for the next step.
#pragma once

#include "backend/cuda/block/team.h"

namespace tokendraw::cuda {

struct Progress {
  Round<> round;
  Finding finding;
};

struct RoundLaunch {
  BatchDrafts drafts;
  Verification mode = Verification::shared_noise;
  Slots slots;
  i32 first_row = 0;
  bool begins = true;
  // In the scratch, a sequence each.
  Progress* progress = nullptr;
  RowJob* jobs = nullptr;
  Draw* draws = nullptr;
};

template <class Hw>
TD_FN void run_block(const RoundLaunch& launch) {
  BlockTeam<Hw> team;
  const BatchDrafts& all = launch.drafts;
  const i32 index = launch.first_row + Hw::row();
  Progress& progress = launch.progress[index];
  if (!launch.begins && progress.round.is_over()) return;

  Slot* slot = launch.slots.at(all.slots != nullptr ? all.slots[index] : index);
  Round<> round(Status::no_sequence);
  if (!launch.begins) {
    round = progress.round;
    const Draw draw = launch.draws[index];
    if (all.draws != nullptr && team.rank() == 0) all.draws[launch.jobs[index].output] = draw;
    round.advance(team, slot->state, draw);
  } else if (slot != nullptr && !slot->is_empty()) {
    const DraftView draft = view_of(all, launch.mode, index, slot->state.learns());
    slot->state.make_room(team, draft.size + 1);
    round = Round<>(team, slot->state, draft, &progress.finding);
  }

  once(team, [&] {
    if (slot != nullptr) slot->enter_phase(slot->state.phase());
    progress.round = round;
    launch.jobs[index] = job_of(all, index, progress.round);
  });
  if (round.is_over()) {
    publish(team, all, index, round.verdict(), slot != nullptr ? slot->state.history : History{});
  }
}

}  // namespace tokendraw::cuda
