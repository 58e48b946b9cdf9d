#pragma once

#include "stages/edits/allowed_tokens.h"

namespace tokendraw {

// Bans the tokens that hold a whole phrase, where they are so many that a mask costs less than
// edits.
struct PhraseTokens : AllowedTokens {
  static constexpr Traits kTraits{"phrase_tokens", Effect::mask, Traits::kEditsCandidates};
  static constexpr i32 kMostAsEdits = 128;

  static StageSpec describe() {
    return {.position = Position::first,
            .after = {"allowed_token_ids"},
            .section = "text",
            .also_reads = {"banned_strings"}};
  }

  static std::optional<PhraseTokens> make(Builder& builder) {
    const PhraseTable phrases = builder.phrases;
    if (!phrases.exists() || phrases.n_holders() <= kMostAsEdits) return {};
    std::vector<i32> bits(static_cast<std::size_t>(ceil_div(builder.needs.n_vocab, 32)), -1);
    for (const Token token : std::span(phrases.holders(), phrases.n_holders())) {
      if (token < builder.needs.n_vocab)
        bits[token / 32] &= static_cast<i32>(~(1U << (token % 32)));
    }
    return PhraseTokens{{builder.store(bits)}};
  }

  static EditBounds edit_bounds() {
    return {.most_tokens = kMaxVocabulary, .bans = true, .only_lowers = true};
  }
  static i32 spare_candidates(i32 /*n_best*/) { return 8; }

  template <class Team, class Use>
  TD_FN void with_edits(Team& /*team*/, Step& step, Use use) const {
    use([allowed = bits(step)](Token token) {
      return ((allowed[token / 32] >> (token % 32)) & 1) != 0 ? Edit{} : Edit::ban();
    });
  }
};

// Bans the tokens that rewinds have ruled out at this position. Where the sequence cannot rewind,
// it also bans those that would complete a phrase. Steering::review asks for the rewinds.
struct BannedStrings {
  static constexpr Traits kTraits{"banned_strings", Effect::sparse_edit, Traits::kEditsCandidates};
  i32 n_holders;  // that PhraseTokens leaves to it

  static StageSpec describe() {
    return {.position = Position::first,
            .after = {"bad_words"},
            .section = "text",
            .settings = {{.name = "banned_strings",
                          .place = std::vector<std::string>(),
                          .help = "Phrases that the output never holds, in any letter case or "
                                  "spelling in tokens",
                          .range = {0, kMaxPhrases},
                          .turns_on = true},
                         {.name = "banned_strings_margin",
                          .place = std::int32_t{8},
                          .help = "How many tokens before a phrase a dead end may take back. A "
                                  "stream holds as many more",
                          .range = {0, kMaxPhraseTokens}}},
            .requirement = "there are no banned_strings"};
  }

  static std::optional<BannedStrings> make(Builder& builder) {
    if (!builder.phrases.exists()) return {};
    builder.reads_back(kMaxHistory);
    const i32 n_holders = builder.phrases.n_holders();
    return BannedStrings{n_holders <= PhraseTokens::kMostAsEdits ? n_holders : 0};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    each_ban(row.team(), step.sequence, [&row, n_vocab = step.n_vocab](Token token) {
      if (token < n_vocab) row.edit(token, Edit::ban());
    });
  }

  static EditBounds edit_bounds() { return PhraseTokens::edit_bounds(); }
  static i32 spare_candidates(i32 n_best) { return PhraseTokens::spare_candidates(n_best); }

  // Calls use(edit_of), where edit_of(token) is what `apply` and PhraseTokens do to that token.
  template <class Team, class Use>
  TD_FN void with_edits(Team& team, Step& step, Use use) const {
    const SequenceState& sequence = step.sequence;
    const auto edit_of = [&](Token token) { return bans(sequence, token) ? Edit::ban() : Edit{}; };
    if constexpr (Team::size() == 1) {
      // One thread would wait for each token's text in turn. The lists of bans are read in order,
      // and a Bloom filter of them clears most tokens.
      constexpr u32 kBits = 1 << 14;
      u64 filter[kBits / 64] = {};
      each_ban(team, sequence,
               [&](u32 token) { filter[token % kBits / 64] |= u64{1} << (token % 64); });
      use([&](u32 token) {
        return ((filter[token % kBits / 64] >> (token % 64)) & 1) != 0 ? edit_of(token) : Edit{};
      });
    } else {
      use(edit_of);
    }
  }

  // The team shares the calls out, and may repeat a token.
  template <class Team, class Ban>
  TD_FN void each_ban(Team& team, const SequenceState& sequence, Ban ban) const {
    const Steering& steering = *sequence.steering;
    const PhraseTable phrases = steering.phrases();
    team.each(n_holders, [&](i32 i) { ban(phrases.holders()[i]); });
    const Rewinds& rewinds = steering.rewinds;
    const i32 first = rewinds.first_ban_at(sequence.history.length);
    team.each(rewinds.n_bans - first, [&](i32 i) { ban(rewinds.bans[first + i].token); });
    if (steering.bans_ahead())
      phrases.each_completing(team, steering.tables.texts, steering.cursor, ban);
  }

  [[nodiscard]] TD_OUTLINE static bool bans(const SequenceState& sequence, Token token) {
    const Steering& steering = *sequence.steering;
    const Rewinds& rewinds = steering.rewinds;
    for (i32 i = rewinds.first_ban_at(sequence.history.length); i < rewinds.n_bans; ++i) {
      if (rewinds.bans[i].token == token) return true;
    }
    const PhraseCursor cursor = steering.bans_ahead() ? steering.cursor : PhraseCursor();
    return steering.phrases().completes(steering.tables.texts, cursor, token);
  }
};

}  // namespace tokendraw
