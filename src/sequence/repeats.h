// Finds every earlier occurrence of the history's ending, in time linear in the window.
//
// The match at lag d is the longest suffix that also ends d tokens earlier. Short matches are
// compared directly. A long one goes on from where it started, so that position is recorded once,
// while the match is short. After a roll-back or a bulk accept, the Z algorithm finds the starts.
#pragma once

#include "numeric/team.h"
#include "sequence/arena.h"
#include "tokendraw/types.h"

namespace tokendraw {

class Repeats {
 public:
  // window is the most tokens that will be searched at once. The memory starts zeroed.
  void place(Arena& arena, i32 window) {
    starts_ = arena.take<i32>(window);
    window_ = window;
  }

  [[nodiscard]] TD_FN i32 window() const { return window_; }

  TD_FN void roll_back(i32 length) {
    if (covered_ > length) covered_ = 0;
  }

  // Calls found(lag, length) for each lag whose match within text[begin, end) has at least
  // `shortest` tokens. text[end - lag] is the token that followed it. From call to call, `begin`
  // and `shortest` never fall. Text is a pointer to tokens, or acts as one. `found` returns true
  // where it has no use for more matches that the same token followed, and some are then left out.
  template <class Team, class Text, class Found>
  TD_FN void find(Team& team, Text text, i32 begin, i32 end, i32 shortest, Found found) {
    const Search<Text> search{text, begin, end, starts_};
    i32 fresh = end - covered_;
    if (covered_ == 0 || fresh > kMostFresh) {
      search.restart(team);
      fresh = 0;
    }
    // A match this long had kRecorded tokens at the last call, so its start is on record.
    const i32 known = fresh + kRecorded;
    const i32 depth = clamped(shortest, 0, i32{kRecorded});
    const auto measure = [=](i32 lag) mutable {
      i32 length = search.extend(lag, depth, known);
      if (length == known) {
        length = lesser(end - search.starts[lag], search.room(lag));
      } else if (length >= kRecorded) {
        search.starts[lag] = end - length;
      }
      return length >= shortest && found(lag, length);
    };
    if constexpr (Team::size() == 1) {
      search.each_useful_lag(team, depth, fresh, measure);
    } else {
      search.each_lag(team, depth, 0, search.n_lags(depth), measure);
    }
    once(team, [&] { covered_ = end; });
  }

 private:
  static constexpr i32 kRecorded = 2;   // matches of this length have their start recorded
  static constexpr i32 kMostFresh = 8;  // more new tokens than this make a restart cheaper
  static constexpr i32 kDirect = 6;     // a restart compares this far before it needs Z
  static constexpr i32 kNear = 512;     // the lags that are searched for a period
  static constexpr i32 kUnknown = -1;

  template <class Text>
  struct Search {
    Text text;
    i32 begin;
    i32 end;
    i32* starts;

    // The longest match that the window holds at this lag.
    [[nodiscard]] TD_FN i32 room(i32 lag) const { return end - lag - begin; }

    [[nodiscard]] TD_FN i32 extend(i32 lag, i32 length, i32 most) const {
      most = lesser(most, room(lag));
      while (length < most && text[end - 1 - length] == text[end - 1 - length - lag]) ++length;
      return length;
    }

    [[nodiscard]] TD_FN i32 n_lags(i32 depth) const { return end - begin - greater(depth, 1); }

    // Calls body(lag) for the lags in (after, last_lag] where the last `depth` tokens match; depth
    // is at most 2.
    template <class Team, class Body>
    TD_FN void each_lag(Team& team, i32 depth, i32 after, i32 last_lag, Body body) const {
      if (last_lag <= after) return;
      const Text newer = text + (end - 1 - last_lag);
      const Text older = depth == 2 ? newer - 1 : newer;
      const auto last = text[end - 1];
      const auto previous = depth == 2 ? text[end - 2] : last;
      team.each_where(
          last_lag - after,
          [=](i32 i) { return (depth <= 0) | ((newer[i] == last) & (older[i] == previous)); },
          [=](i32 i) mutable { body(last_lag - i); });
    }

    // As each_lag over all lags, for a team of one. In periodic text nearly every match leads to
    // one token, which the nearest lags name. The others that lead to it are passed over in bulk,
    // where their starts are on record: after one fresh token, those of three tokens or more.
    template <class Team, class Body>
    TD_FN void each_useful_lag(Team& team, i32 depth, i32 fresh, Body body) const {
      const i32 far = n_lags(3);
      i32 done = 0;
      if (fresh <= 1 && depth > 0 && far > 2 * kNear) {
        Token settled = kNoToken;
        each_lag(team, depth, 0, kNear, [&](i32 lag) {
          if (body(lag)) settled = text[end - lag];
        });
        done = settled == kNoToken ? kNear : far;
        const Text at = text + (end - 1 - far);
        team.each_where(
            done - kNear,
            [=, last = text[end - 1], second = text[end - 2], third = text[end - 3]](i32 i) {
              const bool two = at[i - 1] == second;
              const bool on_record = fresh == 0 || (two & (at[i - 2] == third));
              return (at[i] == last) & (two | (depth == 1)) & !(on_record & (at[i + 1] == settled));
            },
            [=](i32 i) mutable { body(far - i); });
      }
      each_lag(team, depth, done, n_lags(depth), body);
    }

    template <class Team>
    TD_FN void restart(Team& team) const {
      u64 last_long = 0;
      each_lag(team, kRecorded, 0, n_lags(kRecorded), [&](i32 lag) {
        const i32 length = extend(lag, kRecorded, kDirect);
        starts[lag] = length == kDirect ? kUnknown : end - length;
        if (length == kDirect) last_long = greater(last_long, static_cast<u64>(lag));
      });
      const auto last_lag = static_cast<i32>(team.max(last_long));
      if (last_lag > 0) once(team, [&] { resolve_long(last_lag); });
    }

    // The Z algorithm on the reversed text, over the long matches alone.
    TD_FN void resolve_long(i32 last_lag) const {
      i32 box_lag = 0;
      i32 box_end = 0;  // box_lag plus its match's length: the furthest that any match reaches
      for (i32 lag = 1; lag <= last_lag; ++lag) {
        if (starts[lag] != kUnknown) continue;
        i32 length = kDirect;
        if (box_end - lag >= kDirect) length = lesser(end - starts[lag - box_lag], box_end - lag);
        if (lag + length >= box_end) {
          length = extend(lag, length, room(lag));
          box_lag = lag;
          box_end = lag + length;
        }
        starts[lag] = end - length;
      }
    }
  };

  i32* starts_ = nullptr;  // by lag
  i32 window_ = 0;
  i32 covered_ = 0;  // the history's length at the last call; 0 where starts_ is stale
};

}  // namespace tokendraw
