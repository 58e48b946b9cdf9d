// Finds banned phrases in the text of a history, in any letter case and any spelling in tokens.
//
// The text's folded characters go through an automaton of the phrases. Its state also tells which
// tokens would complete a phrase: the state and its fallbacks are the phrases' beginnings that the
// text ends with, and the table lists the tokens that start with the rest of each.
#pragma once

#include "sequence/automaton.h"
#include "sequence/token_texts.h"

namespace tokendraw {

// All that matters of the text so far.
struct PhraseCursor {
  i32 node = Automaton::kRoot;
  Utf8Decoder decoder;

  [[nodiscard]] TD_FN bool equals(const PhraseCursor& other) const {
    return node == other.node && decoder.n_missing == other.decoder.n_missing;
  }
};

// One flat array, which a device can use as it is. After the header come:
//   - the automaton;
//   - for each node, whether its text ends with a phrase;
//   - for each node, the offset of its entries, and then that of their end;
//   - the tokens that hold a whole phrase;
//   - the entries. Each is the offset of a list: a count, and the tokens that start with the rest
//     of one phrase.
class PhraseTable {
 public:
  enum Header : std::uint8_t { kNodes, kLongest, kHolders, kHeaderWords };

  PhraseTable() = default;
  TD_FN explicit PhraseTable(const i32* words) : words_(words) {}

  [[nodiscard]] TD_FN const i32* words() const { return words_; }
  [[nodiscard]] TD_FN bool exists() const { return words_ != nullptr; }
  [[nodiscard]] TD_FN i32 longest() const { return words_[kLongest]; }  // in folded characters

  [[nodiscard]] TD_FN i32 n_holders() const { return words_[kHolders]; }
  [[nodiscard]] TD_FN const Token* holders() const { return first_entries() + words_[kNodes] + 1; }

  // Moves the cursor past a token, and returns whether a phrase ended in it.
  TD_OUTLINE bool read(TokenTexts texts, PhraseCursor& cursor, Token token) const {
    bool found = false;
    texts.each_folded(token, cursor.decoder, [&](i32 character) {
      cursor.node = automaton().next(cursor.node, character);
      found |= ends_phrase()[cursor.node] != 0;
    });
    return found;
  }

  [[nodiscard]] TD_FN bool completes(TokenTexts texts, PhraseCursor cursor, Token token) const {
    return read(texts, cursor, token);
  }

  // The cursor of the text of tokens[begin, end) alone.
  [[nodiscard]] TD_FN PhraseCursor cursor_of(TokenTexts texts, const Token* tokens, i32 begin,
                                             i32 end) const {
    PhraseCursor cursor;
    for (i32 i = begin; i < end; ++i) read(texts, cursor, tokens[i]);
    return cursor;
  }

  // Calls use(token), perhaps more than once, for the tokens that would complete a phrase which has
  // begun. The team shares them out.
  template <class Team, class Use>
  TD_FN void each_completing(Team& team, TokenTexts texts, PhraseCursor cursor, Use use) const {
    if (cursor.decoder.n_missing > 0) {
      // Any other token would spoil the character, and with it every phrase that has begun.
      return team.each(texts.n_continuing(), [&](i32 i) {
        if (completes(texts, cursor, texts.continuing()[i])) use(texts.continuing()[i]);
      });
    }
    for (i32 node = cursor.node; node != Automaton::kRoot; node = automaton().fallback(node)) {
      for (i32 entry = first_entries()[node]; entry < first_entries()[node + 1]; ++entry) {
        const i32* list = words_ + words_[entry];
        team.each(list[0], [&](i32 i) { use(list[1 + i]); });
      }
    }
  }

 private:
  [[nodiscard]] TD_FN Automaton automaton() const {
    return {words_ + kHeaderWords, words_[kNodes]};
  }
  [[nodiscard]] TD_FN const i32* ends_phrase() const {
    return words_ + kHeaderWords + Automaton::n_words(words_[kNodes]);
  }
  [[nodiscard]] TD_FN const i32* first_entries() const { return ends_phrase() + words_[kNodes]; }

  const i32* words_ = nullptr;
};

}  // namespace tokendraw
