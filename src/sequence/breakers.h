// Finds DRY's breakers in a history, in time that does not depend on how many or how long they are.
//
// A breaker is a first token, called its opener, and a tail of any length. One string can have
// thousands of openers, so they are kept apart from the tails. The history is read backwards
// through an automaton of the reversed tails, whose state knows every tail that starts at the
// position just read.
#pragma once

#include "numeric/team.h"
#include "sequence/arena.h"
#include "sequence/automaton.h"
#include "tokendraw/types.h"

namespace tokendraw {

// One flat array, which a device can use as it is. After the header come:
//   - a bitmap of the openers;
//   - the openers, sorted, and then the offset of each one's lengths;
//   - the automaton, and then each state's rank in a depth-first walk of the fallback links. The
//     states that hold a given tail have neighbouring ranks;
//   - the lengths, which openers with the same tails share: a count n, n rising ranks, and for the
//     states from each of those ranks on, the length of the longest breaker.
class BreakerTable {
 public:
  enum Header : std::uint8_t { kLongest, kBitmapSize, kOpeners, kStates, kHeaderWords };

  BreakerTable() = default;
  TD_FN explicit BreakerTable(const i32* words) : words_(words) {}

  [[nodiscard]] TD_FN const i32* words() const { return words_; }
  [[nodiscard]] TD_FN i32 longest() const { return words_[kLongest]; }

  [[nodiscard]] TD_FN bool is_opener(Token token) const {
    return token / 32 < words_[kBitmapSize] &&
           ((words_[kHeaderWords + token / 32] >> (token % 32)) & 1) != 0;
  }

  // Puts the token before the state's text, and returns length_at(token, the old state).
  TD_FN i32 prepend(Token token, i32& state) const {
    const i32 length = length_at(token, state);
    if (longest() > 1) state = Automaton(automaton(), words_[kStates]).next(state, token);
    return length;
  }

  // The length of the longest breaker that starts with `token` and goes on in the state's text, or
  // 0. The root stands for no text.
  [[nodiscard]] TD_FN i32 length_at(Token token, i32 state) const {
    if (!is_opener(token)) return 0;
    if (longest() == 1) return 1;
    const i32* lengths =
        words_ + openers()[words_[kOpeners] + index_of(openers(), words_[kOpeners], token)];
    const i32 rank = automaton()[Automaton::n_words(words_[kStates]) + state];
    return lengths[lengths[0] + count_below(lengths + 1, lengths[0], rank + 1)];
  }

 private:
  [[nodiscard]] TD_FN const i32* openers() const {
    return words_ + kHeaderWords + words_[kBitmapSize];
  }
  [[nodiscard]] TD_FN const i32* automaton() const { return openers() + i64{2} * words_[kOpeners]; }

  const i32* words_ = nullptr;
};

// Calls found(position, length) for the breakers that start in [first, stop) and lie before `end`,
// the latest first, until a call returns true.
template <class Breakers, class Found>
TD_FN void each_breaker(Breakers breakers, const Token* text, i32 first, i32 stop, i32 end,
                        Found found) {
  i32 state = Automaton::kRoot;
  for (i32 at = lesser(stop + breakers.longest() - 1, end) - 1; at >= first; --at) {
    const i32 length = breakers.prepend(text[at], state);
    if (at < stop && length > 0 && found(at, length)) return;
  }
}

// A bit for each position of the history at which a breaker starts.
class BreakerStarts {
 public:
  void place(Arena& arena, i32 capacity) { bits_ = arena.take<u32>(ceil_div(capacity, 32)); }

  TD_FN void roll_back(i32 length) { covered_ = lesser(covered_, length); }

  // Reads the tokens that are new, and those before them in which a breaker may now be complete.
  template <class Team, class Breakers>
  TD_FN void cover(Team& team, Breakers breakers, const Token* text, i32 end) {
    const i32 first = greater(covered_ - breakers.longest(), 0) / 32 * 32;
    const i32 share =
        ceil_div(greater(ceil_div(end - first, team.size()), breakers.longest()), 32) * 32;
    team.each(ceil_div(end - first, share), [=, bits = bits_](i32 i) {
      const i32 from = first + i * share;
      const i32 stop = lesser(from + share, end);
      for (i32 word = from / 32; word * 32 < stop; ++word) bits[word] = 0;
      each_breaker(breakers, text, from, stop, end, [=](i32 at, i32 /*length*/) {
        bits[at / 32] |= 1U << (at % 32);
        return false;
      });
    });
    once(team, [&] { covered_ = end; });
  }

  // The latest start in [first, stop), or -1.
  [[nodiscard]] TD_FN i32 latest_in(i32 first, i32 stop) const {
    for (; stop > first; stop = (stop - 1) / 32 * 32) {
      const u32 before = bits_[(stop - 1) / 32] << (31 - (stop - 1) % 32);
      if (before == 0) continue;
      const i32 latest = stop - 33 + bit_width(before);
      return latest >= first ? latest : -1;
    }
    return -1;
  }

 private:
  u32* bits_ = nullptr;
  i32 covered_ = 0;
};

}  // namespace tokendraw
