// What a sequence remembers of the tokens that it has taken back.
//
// A rewind bans a token at one position, for as long as the text before it stands. So the bans are
// a stack, by rising position, and a roll-back leaves them as they were at that length. Each rewind
// moves the text forward in the order of a depth-first search, and kMost bounds the part of that
// search that is not yet settled.
#pragma once

#include "numeric/portable.h"
#include "tokendraw/types.h"

namespace tokendraw {

// Draw::take_back, which a device cannot call.
TD_FN i32 taken_back_by(Token token) { return token < 0 ? kNoToken - token : 0; }

struct Rewinds {
  static constexpr i32 kMost = 64;
  static constexpr i32 kMostBans = 2 * kMost;  // the settled ones serve the caller's roll-backs
  static constexpr i32 kNone = -1;

  struct Ban {
    i32 position;
    Token token;
    i32 n_rewinds;  // its own, and those of the later bans that it made void
    i32 settled;    // when it was made
  };

  i32 settled = 0;       // no rewind takes back a token before this position
  i32 n_unsettled = 0;   // the rewinds that went to it or later
  i32 proposed = kNone;  // where the latest draw asked to go back to
  i32 n_bans = 0;
  Ban bans[kMostBans] = {};

  [[nodiscard]] TD_FN bool has_room() const { return n_unsettled < kMost; }

  // The bans from the result on are those at this position or later.
  [[nodiscard]] TD_FN i32 first_ban_at(i32 position) const {
    i32 first = n_bans;
    while (first > 0 && bans[first - 1].position >= position) --first;
    return first;
  }

  // Going back to the proposed position is the rewind. tokens[length] is still the dropped token.
  TD_FN void roll_back(const Token* tokens, i32 length) {
    i32 n_void = 0;
    while (n_bans > 0 && bans[n_bans - 1].position > length) n_void += bans[--n_bans].n_rewinds;
    if (length != proposed) return;
    if (n_bans == kMostBans) {
      --n_bans;
      for (i32 i = 0; i < n_bans; ++i) bans[i] = bans[i + 1];
    }
    bans[n_bans++] = {length, tokens[length], n_void + 1, settled};
  }

  // What was settled before a rewind stays so, since a stream has let go of it.
  TD_FN void settle(i32 position) {
    settled = greater(position, n_bans > 0 ? bans[n_bans - 1].settled : 0);
    n_unsettled = 0;
    for (i32 i = first_ban_at(settled); i < n_bans; ++i) n_unsettled += bans[i].n_rewinds;
  }
};

}  // namespace tokendraw
