// What a sequence knows of its text: where it is in the thinking, which banned phrases have begun,
// and what it has taken back. It follows every change to the history at once, since the phase picks
// the next step's stages. One thread of a team changes it.
#pragma once

#include "sequence/phrases.h"
#include "sequence/rewinds.h"
#include "sequence/thinking.h"

namespace tokendraw {

// The request's own settings hold in the first, and `post_thinking` in the second.
inline constexpr i32 kPhases = 2;

// A request's tables, which its sequences share. Any of them may be absent.
struct TextTables {
  TokenTexts texts;
  MarkerTable markers;
  PhraseTable phrases[kPhases];
  i32 margin = 0;  // as banned_strings_margin
  bool has_phases = false;

  [[nodiscard]] TD_FN bool has_phrases() const {
    return phrases[0].exists() || phrases[1].exists();
  }
};

struct Steering {
  TextTables tables;
  bool can_rewind = false;  // as in SequenceOptions, where there are phrases
  i32 phase = 0;
  i32 covered = 0;
  Thinking thinking;
  PhraseCursor cursor;
  i32 match_begin = 0;  // the first token that the cursor depends on; kept only for rewinds
  Rewinds rewinds;

  [[nodiscard]] TD_FN PhraseTable phrases() const { return tables.phrases[phase]; }
  [[nodiscard]] TD_FN bool is_thinking(const History& history) const {
    return tables.markers.exists() && thinking.is_open(tables.markers, history);
  }

  [[nodiscard]] TD_FN bool may_rewind() const { return can_rewind && rewinds.has_room(); }
  // Whether the next step must ban the tokens that would complete a phrase. After a rewind, a
  // phrase may have begun in tokens that are settled.
  [[nodiscard]] TD_FN bool bans_ahead() const {
    return !may_rewind() || match_begin < rewinds.settled;
  }

  // After a roll-back the dropped tokens must not have been overwritten yet.
  TD_OUTLINE void follow(const History& history) {
    if (tables.markers.exists()) thinking.follow(tables.markers, tables.texts, history, covered);
    phase = tables.has_phases && thinking.has_ended(tables.markers, history) ? 1 : 0;
    if (history.length < covered) rewinds.roll_back(history.tokens, history.length);
    rewinds.proposed = Rewinds::kNone;
    follow_phrases(history);
    if (can_rewind) rewinds.settle(greater(match_begin - tables.margin, history.prompt));
    covered = history.length;
  }

  // Turns a draw into a rewind where its token completes a phrase, or no token is left. The
  // roll-back that it asks for makes the ban.
  TD_OUTLINE Draw review(const History& history, Draw draw) {
    rewinds.proposed = Rewinds::kNone;
    if (!may_rewind() || !phrases().exists()) return draw;
    i32 position = history.length - 1;
    if (draw.status == Status::ok) {
      if (!phrases().completes(tables.texts, cursor, draw.token)) return draw;
      // No token that holds a whole phrase is ever drawn, so the phrase began earlier.
      while (position > match_begin &&
             !phrases().completes(tables.texts, cursor_from(position, history), draw.token))
        --position;
    } else if (draw.status != Status::no_candidate || position < rewinds.settled) {
      return draw;
    }
    rewinds.proposed = position;
    return {Status::rewind, kNoToken - (history.length - position)};
  }

 private:
  [[nodiscard]] TD_FN PhraseCursor cursor_from(i32 position, const History& history) const {
    return phrases().cursor_of(tables.texts, history.tokens, position, history.length);
  }

  TD_FN void follow_phrases(const History& history) {
    const PhraseTable table = phrases();
    if (!table.exists()) {
      match_begin = history.length;
      return;
    }
    // Where each phase has its own phrases, they hold from the latest marker on.
    const bool are_shared = tables.phrases[0].words() == tables.phrases[1].words();
    const i32 begin = greater(history.prompt, are_shared ? 0 : thinking.marker_end);
    if (begin < covered && covered + 1 == history.length) {
      table.read(tables.texts, cursor, history.tokens[covered]);
    } else {
      match_begin =
          tables.texts.reach_back(history.tokens, begin, history.length, table.longest() + 1);
      cursor = cursor_from(match_begin, history);
    }
    while (can_rewind && match_begin < history.length &&
           cursor_from(match_begin + 1, history).equals(cursor))
      ++match_begin;
  }
};

}  // namespace tokendraw
