#pragma once

#include <atomic>
#include <utility>

#include "request/compiled.h"
#include "sequence/buffer.h"
#include "tokendraw/sequence.h"

namespace tokendraw {

u64 random_seed();

struct Sequence::Impl {
  Request request;
  Buffer memory;
  SequenceState state;    // points into `memory`
  bool has_seed = false;  // until then, state.seed means nothing
  bool capacity_was_given = false;
  bool can_rewind = false;
  u64 batch_mark = 0;  // of the latest batch that held it

  // The size of `memory`.
  static std::size_t bytes_for(const StateNeeds& needs, i32 capacity);

  // Throws where `extra` more tokens would pass the limit on a history.
  void require_room(std::size_t extra) const;
  // Makes room for `extra` more tokens, or throws and changes nothing. Returns the memory that it
  // outgrew, which the new tokens may lie in.
  Buffer reserve(std::size_t extra);

  // Picks a seed if there is none yet. It comes before every draw.
  void settle_seed() {
    if (!has_seed) state.seed = random_seed();
    has_seed = true;
  }

  // Accepts a draw's token, for which there is room, or makes its rewind.
  void advance(const Draw& draw) {
    if (draw.status == Status::ok) return state.accept(draw.token);
    SoloTeam team;
    state.rewind(team, draw);
  }

  [[nodiscard]] const Request::Impl& active() const { return in_phase(request, state.phase()); }
  [[nodiscard]] const Program& program() const { return active().program; }
  [[nodiscard]] const StepPlan& plan() const { return active().plan; }
};

// Notices a sequence that one batch holds twice.
class BatchMark {
 public:
  void claim(const Sequence& sequence) const {
    if (std::exchange(sequence.impl().batch_mark, mark_) == mark_) {
      throw Error("batch: two rows share a sequence");
    }
  }

 private:
  static inline std::atomic<u64> n_batches_ = 0;
  u64 mark_ = ++n_batches_;
};

}  // namespace tokendraw
