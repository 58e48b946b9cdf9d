// Follows whether a history is inside a model's thinking.
//
// A marker opens the thinking, closes it, or ends a chat's turn. One that was given as tokens is
// matched as tokens. A tag, which was given as text, is found in the tokens' bytes by an automaton,
// however they split it.
#pragma once

#include "sequence/automaton.h"
#include "sequence/history.h"
#include "sequence/token_texts.h"

namespace tokendraw {

enum class Marker : std::uint8_t { none, opens, closes, ends_turn };

// One flat array, which a device can use as it is. After the header come the tokens that open, the
// tokens that close, the sorted tokens that each end a turn, the automaton of the tags, and the
// Marker that each of its nodes ends with.
class MarkerTable {
 public:
  enum Header : std::uint8_t {
    kOpening,
    kClosing,
    kTurnEnds,
    kNodes,
    kLongestTag,  // in bytes
    kHasStart,
    kHeaderWords
  };

  MarkerTable() = default;
  TD_FN explicit MarkerTable(const i32* words) : words_(words) {}

  [[nodiscard]] TD_FN bool exists() const { return words_ != nullptr; }
  [[nodiscard]] TD_FN bool has_start() const { return words_[kHasStart] != 0; }
  [[nodiscard]] TD_FN i32 longest_tag() const { return words_[kLongestTag]; }

  [[nodiscard]] TD_FN bool ends_turn(Token token) const {
    return index_of(turn_ends(), words_[kTurnEnds], token) >= 0;
  }

  // Moves the automaton's node past a token, and returns the last tag that ends in it.
  TD_FN Marker read_tags(TokenTexts texts, i32& node, Token token) const {
    Marker found = Marker::none;
    if (longest_tag() == 0) return found;
    const i32* words = turn_ends() + words_[kTurnEnds];
    const Automaton automaton(words, words_[kNodes]);
    const i32* markers = words + Automaton::n_words(words_[kNodes]);
    texts.each_byte(token, [&](i32 byte) {
      node = automaton.next(node, byte);
      if (markers[node] != 0) found = static_cast<Marker>(markers[node]);
    });
    return found;
  }

  // The marker that tokens[begin, end) end with, as tokens.
  [[nodiscard]] TD_FN Marker match_tokens(const History& history, i32 begin, i32 end) const {
    const auto has = [&](const Token* marker, i32 size) {
      return size > 0 && history.has_before(begin, end, marker, size);
    };
    if (has(opening() + words_[kOpening], words_[kClosing])) return Marker::closes;
    if (has(opening(), words_[kOpening])) return Marker::opens;
    return ends_turn(history.tokens[end - 1]) ? Marker::ends_turn : Marker::none;
  }

 private:
  [[nodiscard]] TD_FN const Token* opening() const { return words_ + kHeaderWords; }
  [[nodiscard]] TD_FN const Token* turn_ends() const {
    return opening() + words_[kOpening] + words_[kClosing];
  }

  const i32* words_ = nullptr;
};

struct Thinking {
  i32 turn_begin = 0;  // of the latest prompt that followed output. Earlier markers do not count
  i32 node = Automaton::kRoot;
  i32 marker_end = 0;  // the position after the token in which the latest marker ended
  Marker latest = Marker::none;

  // With no start marker, each output starts inside the thinking.
  [[nodiscard]] TD_FN bool is_open(MarkerTable markers, const History& history) const {
    return markers.has_start() ? latest == Marker::opens : !has_ended(markers, history);
  }
  [[nodiscard]] TD_FN bool has_ended(MarkerTable markers, const History& history) const {
    return latest == Marker::closes && (markers.has_start() || marker_end > history.prompt);
  }
  // Of thinking that is open.
  [[nodiscard]] TD_FN i32 begin(MarkerTable markers, const History& history) const {
    return markers.has_start() ? marker_end : greater(marker_end, history.prompt);
  }

  // It has read `covered` tokens, and the history has since grown or been rolled back.
  TD_FN void follow(MarkerTable markers, TokenTexts texts, const History& history, i32 covered) {
    const i32 length = history.length;
    if (length < turn_begin) turn_begin = 0;
    if (length < marker_end) {
      start_turn(turn_begin);
      covered = turn_begin;
    }
    // Only the latest marker matters, so a long prompt is read from its last turn on.
    i32 from = length;
    while (from > covered && !markers.ends_turn(history.tokens[from - 1])) --from;
    if (from > covered) --from;
    if (from != covered && markers.longest_tag() > 0) {
      node = Automaton::kRoot;
      for (i32 i = texts.reach_back(history.tokens, turn_begin, from, markers.longest_tag());
           i < from; ++i)
        markers.read_tags(texts, node, history.tokens[i]);
    }
    for (; from < length; ++from) {
      const Marker tag = markers.read_tags(texts, node, history.tokens[from]);
      const Marker found =
          tag != Marker::none ? tag : markers.match_tokens(history, turn_begin, from + 1);
      if (found == Marker::none) continue;
      latest = found;
      marker_end = from + 1;
    }
  }

  TD_FN void start_turn(i32 position) { *this = {position, Automaton::kRoot, position}; }
};

}  // namespace tokendraw
