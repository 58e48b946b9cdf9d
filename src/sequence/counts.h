// How often each token occurs in a window of the history. A step pays only for the tokens that
// entered or left the window.
#pragma once

#include "sequence/history.h"
#include "sequence/token_table.h"

namespace tokendraw {

class Counts {
 public:
  // window is the most tokens that will be counted at once.
  void place(Arena& arena, i32 window, i32 n_vocab) {
    // Tokens that left the window keep their entries until the table fills and is made anew.
    const i32 wanted = window > 0 ? window + window / 4 + 16 : 0;
    has_room_for_all_ = wanted >= n_vocab;
    table_.place(arena, lesser(wanted, n_vocab));
  }

  // See TokenTable's.
  void reset_in_full() {
    table_.reset_in_full();
    begin_ = end_ = 0;
  }

  // An entry's `first` counts the whole window, and its `second` the output in it. Both may be 0.
  [[nodiscard]] TD_FN const TokenTable& table() const { return table_; }

  // Counts history.tokens[begin, end). The tokens counted so far must still be in place.
  template <class Team>
  TD_FN void cover(Team& team, const History& history, i32 begin, i32 end) {
    i32 old_begin = begin_;
    i32 old_end = end_;
    if (begin == old_begin && end == old_end) return;
    const i32 entering = greater(old_begin - begin, 0) + greater(end - old_end, 0);
    const i32 leaving = greater(begin - old_begin, 0) + greater(old_end - end, 0);
    const bool fits = has_room_for_all_ || table_.size() + entering <= table_.limit();
    if (!fits || entering + leaving > end - begin) {
      table_.clear(team);
      old_begin = old_end = begin;
    }
    once(team, [&] {
      begin_ = begin;
      end_ = end;
    });
    const i32 left = lesser(begin, old_begin);
    const i32 n_left = greater(begin, old_begin) - left;
    const i32 right = lesser(end, old_end);
    team.each(n_left + greater(end, old_end) - right, [&](i32 i) {
      const i32 position = i < n_left ? left + i : right + i - n_left;
      const u32 change = position >= begin && position < end ? 1U : ~0U;
      TokenTable::Entry& entry = table_.entry(team, history.tokens[position]);
      team.fetch_add(&entry.first, change);
      if (position >= history.prompt) team.fetch_add(&entry.second, change);
    });
    team.sync();
  }

  // Stops counting tokens from `length` on, before they are overwritten.
  template <class Team>
  TD_FN void roll_back(Team& team, const History& history, i32 length) {
    cover(team, history, lesser(begin_, length), lesser(end_, length));
  }

 private:
  TokenTable table_;
  i32 begin_ = 0;
  i32 end_ = 0;
  bool has_room_for_all_ = false;
};

}  // namespace tokendraw
