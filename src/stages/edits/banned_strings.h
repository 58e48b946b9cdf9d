#pragma once

#include "stages/edits/allowed_tokens.h"

namespace tokendraw {

// Bans the tokens that hold a whole phrase, where they are so many that a mask costs less than
// edits. It runs as an AllowedTokens.
struct PhraseTokens {
  static constexpr Traits kTraits{"phrase_tokens", Effect::mask};
  static constexpr i32 kMostAsEdits = 128;

  static StageSpec describe() {
    return {.position = Position::first,
            .after = {"allowed_token_ids"},
            .section = "text",
            .also_reads = {"banned_strings"}};
  }

  static std::optional<AllowedTokens> make(Builder& builder) {
    const PhraseTable phrases = builder.phrases;
    if (!phrases.exists() || phrases.n_holders() <= kMostAsEdits) return {};
    std::vector<i32> bits(static_cast<std::size_t>(ceil_div(builder.needs.n_vocab, 32)), -1);
    for (const Token token : std::span(phrases.holders(), phrases.n_holders())) {
      if (token < builder.needs.n_vocab)
        bits[token / 32] &= static_cast<i32>(~(1U << (token % 32)));
    }
    return AllowedTokens{builder.store(bits)};
  }
};

// Bans the tokens that rewinds have ruled out at this position. Where the sequence cannot rewind,
// it also bans those that would complete a phrase. Steering::review asks for the rewinds.
struct BannedStrings {
  static constexpr Traits kTraits{"banned_strings", Effect::sparse_edit};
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
    auto& team = row.team();
    const Steering& steering = *step.sequence.steering;
    const PhraseTable phrases = steering.phrases();
    const auto ban = [&row, n_vocab = step.n_vocab](Token token) {
      if (token < n_vocab) row.edit(token, Edit::ban());
    };
    team.each(n_holders, [&](i32 i) { ban(phrases.holders()[i]); });
    const Rewinds& rewinds = steering.rewinds;
    const i32 first = rewinds.first_ban_at(step.sequence.history.length);
    team.each(rewinds.n_bans - first, [&](i32 i) { ban(rewinds.bans[first + i].token); });
    if (steering.bans_ahead())
      phrases.each_completing(team, steering.tables.texts, steering.cursor, ban);
  }
};

}  // namespace tokendraw
