// All that a sequence knows, as plain data over one block of memory. The layout is the same on the
// host and on a device, so a sequence moves between them as two copies.
#pragma once

#include "sequence/counts.h"
#include "sequence/history.h"
#include "sequence/repeats.h"

namespace tokendraw {

// What mirostat (value alone) or adaptive-p has learnt.
struct Feedback {
  float value = 0;
  float weight = 0;
};

// Which arrays a request's stages need. A window of 0 needs none.
struct StateNeeds {
  i32 n_vocab = 0;
  i32 counts_window = 0;
  i32 dry_window = 0;
  i32 ngram_window = 0;
  bool learns = false;
};

// The latest thinking marker in the first `covered` tokens.
struct ThinkingState {
  i32 covered = 0;
  i32 marker_end = 0;  // 0: there is none
  bool open = false;
};

struct alignas(16) SequenceState {
  // The feedback as it was before the token at `position` changed it.
  struct Undo {
    i32 position;
    Feedback feedback;
  };

  u64 seed = 0;
  u32 stream = 0;
  i32 capacity = 0;
  History history;

  // Stages bring these up to date when they run, so accepting a token costs nothing.
  Counts counts;
  Repeats dry_repeats;
  TokenTable dry_longest;  // empty between steps
  Repeats ngram_repeats;
  ThinkingState thinking;

  Feedback feedback;
  Token drawn = kNoToken;  // accepting this token next makes `if_accepted` the feedback
  Feedback if_accepted;
  Undo* undo = nullptr;
  i32 n_undo = 0;

  bool overflowed = false;  // on a device: a token came when there was no room

  // Offsets in the arena. It starts zeroed from `derived_offset` on.
  std::size_t undo_offset = 0;
  std::size_t derived_offset = 0;
  std::size_t end_offset = 0;

  // Points every array into the arena, and leaves their contents and sizes alone.
  void place(Arena& arena, const StateNeeds& needs) {
    history.tokens = arena.take<Token>(capacity);
    undo_offset = arena.size();
    undo = arena.take<Undo>(needs.learns ? capacity : 0);
    derived_offset = arena.size();
    counts.place(arena, lesser(needs.counts_window, capacity), needs.n_vocab);
    const i32 dry_window = lesser(needs.dry_window, capacity);
    dry_repeats.place(arena, dry_window);
    dry_longest.place(arena, lesser(dry_window, needs.n_vocab));
    ngram_repeats.place(arena, lesser(needs.ngram_window, capacity));
    end_offset = arena.size();
  }

  // Calls copy(offset, bytes) for the parts of the arena that a copy needs.
  template <class Copy>
  void each_live_range(Copy copy) const {
    if (history.length > 0) copy(0, sizeof(Token) * static_cast<std::size_t>(history.length));
    if (n_undo > 0) copy(undo_offset, sizeof(Undo) * static_cast<std::size_t>(n_undo));
    if (end_offset > derived_offset) copy(derived_offset, end_offset - derived_offset);
  }

  // How many of the newest tokens a step may read.
  [[nodiscard]] TD_FN i32 n_searched() const {
    return lesser(history.length,
                  greater(greater(dry_repeats.window(), ngram_repeats.window()), 1));
  }

  // There is room for the token. One member of a team calls it.
  TD_FN void accept(Token token) {
    if (token == drawn) {
      undo[n_undo++] = {history.length, feedback};
      feedback = if_accepted;
    }
    drawn = kNoToken;
    history.tokens[history.length++] = token;
  }

  template <class Team>
  TD_FN void roll_back_to(Team& team, i32 length) {
    counts.roll_back(team, history, length);
    once(team, [&] {
      history.length = length;
      overflowed = false;
      history.prompt = lesser(history.prompt, length);
      dry_repeats.roll_back(length);
      ngram_repeats.roll_back(length);
      if (thinking.marker_end > length) thinking = {};
      thinking.covered = lesser(thinking.covered, length);
      while (n_undo > 0 && undo[n_undo - 1].position >= length) feedback = undo[--n_undo].feedback;
      drawn = kNoToken;
    });
  }
};

}  // namespace tokendraw
