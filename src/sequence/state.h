// All that a sequence knows, as plain data over one block of memory. The layout is the same on the
// host and on a device, so a sequence moves between them as two copies.
#pragma once

#include "numeric/noise.h"
#include "sequence/breakers.h"
#include "sequence/counts.h"
#include "sequence/history.h"
#include "sequence/repeats.h"
#include "sequence/steering.h"
#include "sequence/text_hash.h"
#include "sequence/watermark.h"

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
  i32 fading_window = 0;
  i32 reach = 1;  // how many of the newest tokens a stage may read
  bool breaker_starts = false;
  bool learns = false;
  bool watermark = false;
  bool steering = false;

  // Makes room for another phase's stages too.
  void add(const StateNeeds& other) {
    for (i32 StateNeeds::* size :
         {&StateNeeds::counts_window, &StateNeeds::dry_window, &StateNeeds::ngram_window,
          &StateNeeds::fading_window, &StateNeeds::reach})
      this->*size = greater(this->*size, other.*size);
    breaker_starts |= other.breaker_starts;
    learns |= other.learns;
  }
};

struct alignas(16) SequenceState {
  // The feedback as it was before the token at `position` changed it.
  struct Undo {
    i32 position;
    Feedback feedback;
  };

  u64 seed = 0;
  u64 hash = 0;  // of the whole history
  u32 stream = 0;
  i32 capacity = 0;
  History history;
  // These two follow every change to the history at once.
  Watermark watermark;
  Steering* steering = nullptr;  // null unless the request has thinking or phrases

  // Stages bring these up to date when they run, so accepting a token costs nothing.
  Counts counts;
  Repeats dry_repeats;
  TokenTable dry_longest;  // empty between stages, so fading penalties borrow it
  BreakerStarts breaker_starts;
  Repeats ngram_repeats;

  Feedback feedback;
  Token drawn = kNoToken;  // accepting this token next makes `if_accepted` the feedback
  Feedback if_accepted;
  Undo* undo = nullptr;
  i32 n_undo = 0;

  // A replayed graph cannot allocate, so a full history on a device makes room by forgetting
  // tokens that no stage will read. Positions count from the oldest that is left, which can make
  // history.prompt negative.
  i32 n_forgotten = 0;
  i32 reach = 0;  // as in StateNeeds
  Route last_route = Route::general;
  bool may_forget = false;
  bool overflowed = false;  // on a device: a token came when there was no room
  bool is_lost = false;     // on a device: it was rolled back to tokens that it had forgotten

  // Offsets in the arena. The repeats start zeroed.
  std::size_t repeats_offset = 0;
  std::size_t tables_offset = 0;
  std::size_t end_offset = 0;

  // Points every array into the arena, and leaves their contents and sizes alone.
  void place(Arena& arena, const StateNeeds& needs) {
    const i32 dry_window = lesser(needs.dry_window, capacity);
    reach = needs.reach;
    history.tokens = arena.take<Token>(capacity);
    undo = arena.take<Undo>(needs.learns ? capacity : 0);
    repeats_offset = arena.size();
    dry_repeats.place(arena, dry_window);
    ngram_repeats.place(arena, lesser(needs.ngram_window, capacity));
    breaker_starts.place(arena, needs.breaker_starts ? capacity : 0);
    if (needs.watermark) watermark.place(arena, capacity);
    steering = arena.take<Steering>(needs.steering ? 1 : 0);
    tables_offset = arena.size();
    counts.place(arena, lesser(needs.counts_window, capacity), needs.n_vocab);
    const i32 fading_window = lesser(needs.fading_window, capacity);
    dry_longest.place(arena, lesser(greater(dry_window, fading_window), needs.n_vocab));
    end_offset = arena.size();
  }

  // Calls copy(offset, bytes) for the parts of the arena that a copy needs.
  template <class Copy>
  void each_live_range(Copy copy) const {
    const auto* base = reinterpret_cast<const std::byte*>(history.tokens);
    const auto copy_array = [&](const void* array, std::size_t bytes) {
      if (bytes > 0)
        copy(static_cast<std::size_t>(static_cast<const std::byte*>(array) - base), bytes);
    };
    copy_array(base, sizeof(Token) * static_cast<std::size_t>(history.length));
    copy_array(undo, sizeof(Undo) * static_cast<std::size_t>(n_undo));
    copy_array(base + repeats_offset, tables_offset - repeats_offset);
    counts.table().each_live_array(copy_array);
    dry_longest.each_live_array(copy_array);
  }

  // A device's teams cannot grow a table. Calls zero(offset, bytes) for the tables' memory.
  template <class Zero>
  void reset_tables_in_full(Zero zero) {
    counts.reset_in_full();
    dry_longest.reset_in_full();
    if (end_offset > tables_offset) zero(tables_offset, end_offset - tables_offset);
  }

  // How many of the newest tokens a step may read.
  [[nodiscard]] TD_FN i32 n_searched() const {
    return lesser(history.length,
                  greater(greater(dry_repeats.window(), ngram_repeats.window()), 1));
  }

  // The hashes of different texts are unrelated, so adding the stream tells siblings apart without
  // making the noise of one that of another text.
  [[nodiscard]] TD_FN Noise noise(u32 attempt = 0) const {
    if (watermark.marks(history.length - history.prompt)) return watermark.noise(attempt);
    return {seed, hash + stream, attempt};
  }

  // Comes just before the token joins the history.
  TD_FN void learn_from(Token token) {
    if (token != drawn) return;
    undo[n_undo++] = {history.length, feedback};
    feedback = if_accepted;
  }

  // There is room for the token. One thread of a team calls it.
  TD_FN void accept(Token token) {
    learn_from(token);
    drawn = kNoToken;
    hash += hash_term(n_forgotten + history.length, token);
    history.tokens[history.length++] = token;
    follow_history();
  }

  TD_FN void follow_history() {
    watermark.follow(history.tokens, history.length);
    if (steering != nullptr) steer();
  }

  [[nodiscard]] TD_FN i32 phase() const { return steering != nullptr ? steering->phase : 0; }
  [[nodiscard]] TD_FN bool can_rewind() const {
    return steering != nullptr && steering->can_rewind;
  }
  [[nodiscard]] TD_FN bool learns() const { return undo != nullptr; }

  TD_OUTLINE void steer() {
    const i32 before = steering->phase;
    steering->follow(history);
    // The other phase searches with other windows and breakers.
    if (steering->phase != before) forget_searches(0);
  }

  // Whether a step on a device must fail, or first make room.
  [[nodiscard]] TD_FN bool is_full(bool accepts) const {
    return ((history.length == capacity) & accepts) | overflowed | is_lost;
  }

  [[nodiscard]] TD_FN bool can_roll_back_to(i32 length) const {
    return n_forgotten == 0 || length >= reach;
  }

  // Makes room for `count` more tokens where it may. It keeps half of the tokens beyond the reach,
  // so that they can still be rolled back.
  template <class Team>
  TD_FN void make_room(Team& team, i32 count) {
    constexpr i32 kMostForgotten = 1 << 30;
    const i32 lacking = history.length + count - capacity;
    const i32 spare = history.length - reach;
    if (lacking <= 0 || !may_forget || lacking > spare || n_forgotten > kMostForgotten) return;
    const i32 shift = greater(lacking, spare / 2);
    const i32 length = history.length - shift;
    counts.roll_back(team, history, 0);
    for (i32 begin = 0; begin < length; begin += shift) {
      team.sync();
      team.each(lesser(shift, length - begin),
                [shift, to = history.tokens + begin](i32 i) { to[i] = to[i + shift]; });
    }
    once(team, [&] {
      n_forgotten += shift;
      history.length = length;
      history.prompt -= shift;
      forget_searches(0);
      const i32 n_old = n_undo;
      n_undo = 0;
      for (i32 i = 0; i < n_old; ++i) {
        if (undo[i].position >= shift)
          undo[n_undo++] = {undo[i].position - shift, undo[i].feedback};
      }
    });
  }

  template <class Team>
  TD_FN void roll_back_to(Team& team, i32 length) {
    counts.roll_back(team, history, length);
    const u64 removed =
        hash_of(team, history.tokens + length, history.length - length, n_forgotten + length);
    once(team, [&] {
      hash -= removed;
      history.length = length;
      overflowed = false;
      history.prompt = lesser(history.prompt, length);
      follow_history();
      is_lost |= !can_roll_back_to(length);
      forget_searches(length);
      while (n_undo > 0 && undo[n_undo - 1].position >= length) feedback = undo[--n_undo].feedback;
      drawn = kNoToken;
    });
  }

  // Makes the rewind that a draw asks for, if it asks for one.
  template <class Team>
  TD_FN void rewind(Team& team, const Draw& draw) {
    if (draw.status == Status::rewind)
      roll_back_to(team, history.length - taken_back_by(draw.token));
  }

  // Drops what the searches know of the tokens from `length` on.
  TD_FN void forget_searches(i32 length) {
    dry_repeats.roll_back(length);
    breaker_starts.roll_back(length);
    ngram_repeats.roll_back(length);
  }
};

}  // namespace tokendraw
