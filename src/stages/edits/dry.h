#pragma once

#include "stages/stage.h"

namespace tokendraw {

// DRY: a token that would extend a repeat loses more the longer the repeat is.
struct Dry {
  static constexpr Traits kTraits{"dry", Effect::sparse_edit, Traits::kEditsCandidates};
  float multiplier;
  float base;
  i32 allowed;
  i32 longest;  // a longer repeat loses no more than this one
  Window window;
  DryRule rule;

  static StageSpec describe() {
    return {
        .letter = 'd',
        .after = {"penalties", "penalties", "penalties", ""},
        .section = "dry",
        .settings = {{.name = "dry_multiplier",
                      .place = &Settings::dry_multiplier,
                      .help = "What a token loses for extending the shortest repeat that DRY "
                              "penalises. 0 is off",
                      .turns_on = true},
                     {.name = "dry_base",
                      .place = &Settings::dry_base,
                      .help = "The factor by which each further token of the repeat raises the "
                              "loss. Below 1 is off"},
                     {.name = "dry_allowed_length",
                      .place = &Settings::dry_allowed_length,
                      .help = "The shortest repeat that DRY penalises extending",
                      .range = kNotNegative},
                     {.name = "dry_penalty_last_n",
                      .place = &Settings::dry_penalty_last_n,
                      .help = "DRY's window",
                      .range = kFromMinusOne,
                      .aliases = {"dry_range"}},
                     {.name = "dry_penalize_prompt",
                      .place = &Settings::dry_penalize_prompt,
                      .help = "Whether DRY's window reaches into the prompt"},
                     {.name = "dry_sequence_breakers",
                      .place = &Settings::dry_sequence_breakers,
                      .help =
                          "Strings that end a repeat; in JSON also ids, and arrays of ids. Unset: "
                          "newline, `:`, `\"` and `*` with a vocabulary, and none without"},
                     {.name = "dry_breaker_ids",
                      .place = &Settings::dry_breaker_ids,
                      .help = "More breakers, as arrays of ids"},
                     {.name = "dry_rule",
                      .place = &Settings::dry_rule,
                      .help = "How breakers end a repeat: `llama.cpp` or `mlxcel`"}},
        .requirement =
            "DRY needs a dry_multiplier and a dry_penalty_last_n other than 0, and a dry_base of 1 "
            "or more"};
  }

  static std::optional<Dry> make(Builder& builder) {
    const Settings& s = builder.settings;
    const Window window = Window::of(s.dry_penalty_last_n, s.dry_penalize_prompt);
    if (s.dry_multiplier == 0 || s.dry_base < 1 || window.size == 0) return {};
    if (!builder.has_vocabulary && s.dry_sequence_breakers && !s.dry_sequence_breakers->empty()) {
      refuse("dry_sequence_breakers", "strings need a vocabulary; give one, or use token ids");
    }
    builder.needs.dry_window = window.size;
    builder.reads_back(window.size);
    builder.needs.breaker_starts = s.dry_rule == DryRule::mlxcel;
    const double cap = s.dry_base > 1 ? 88.7228391 / (log2_f64(s.dry_base) * kLn2) : 0;
    const i32 allowed = clamped(s.dry_allowed_length, 0, kMaxHistory);
    const i32 longest = allowed + static_cast<i32>(lesser(cap, double{kMaxHistory}));
    return Dry{s.dry_multiplier, s.dry_base, allowed, longest, window, s.dry_rule};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    const History history = step.sequence.history;
    apply_to(row, step, static_cast<const Token*>(history.tokens), step.breakers);
  }

  // Text and Breakers are parameters so that a test can count what is read.
  template <class Row, class Text, class Breakers>
  TD_FN void apply_to(Row& row, Step& step, Text text, Breakers breakers) const {
    auto& team = row.team();
    TokenTable& table = step.sequence.dry_longest;
    const i32 limit = list_repeats(team, step, text, breakers);
    if (table.size() == 0) return;
    team.each(table.size(), [&](i32 i) {
      const Token token = table[i].token();
      const i32 length = lesser(static_cast<i32>(table[i].first), limit);
      if (penalises(token, length, breakers)) row.edit(token, edit_for(length));
    });
    table.clear(team);
  }

  // DRY lowers only a few of the best tokens.
  static i32 spare_candidates(i32 /*n_best*/) { return 8; }

  // Calls use(edit_of), where edit_of(token) is what `apply` would do to that token.
  template <class Team, class Use>
  TD_FN void with_edits(Team& team, Step& step, Use use) const {
    TokenTable& table = step.sequence.dry_longest;
    const Token* text = step.sequence.history.tokens;
    const i32 limit = list_repeats(team, step, text, step.breakers);
    if (table.size() == 0) return;
    use([&](Token token) {
      const TokenTable::Entry entry = table.find(token);
      const i32 length = lesser(static_cast<i32>(entry.first), limit);
      return entry.tag != 0 && penalises(token, length, step.breakers) ? edit_for(length) : Edit{};
    });
    table.clear(team);
  }

  // Fills the sequence's table with each token's longest repeat, and returns breaker_limit.
  template <class Team, class Text, class Breakers>
  TD_FN i32 list_repeats(Team& team, Step& step, Text text, Breakers breakers) const {
    TokenTable& table = step.sequence.dry_longest;
    each_repeat(team, step, text, breakers, [&](Token token, i32 length) {
      team.raise(&table.entry(team, token).first, static_cast<u32>(length));
    });
    if (table.size() == 0) return 0;
    const u32 reach = max_over(team, table.size(), [&](i32 i) { return table[i].first; });
    return breaker_limit(team, step, text, breakers, static_cast<i32>(reach));
  }

  [[nodiscard]] EditBounds edit_bounds() const {
    return {.most_tokens = window.size, .adds = true, .only_lowers = multiplier >= 0};
  }

  // Calls report(token, length) for at least the longest repeat that each token would extend.
  template <class Team, class Text, class Breakers, class Report>
  TD_FN void each_repeat(Team& team, Step& step, Text text, Breakers breakers,
                         Report report) const {
    const i32 begin = step.sequence.history.begin_of(window);
    const i32 end = step.sequence.history.length;
    const bool straddles =
        rule == DryRule::mlxcel && ends_inside_breaker(text, breakers, begin, end);
    if (straddles) step.sequence.breaker_starts.cover(team, breakers, text, end);
    const BreakerStarts* starts = &step.sequence.breaker_starts;

    // Periodic text reports one token over and over, so remember the last report.
    Token last_token = kNoToken;
    i32 last_length = 0;
    step.sequence.dry_repeats.find(
        team, text, begin, end, greater(allowed, rule == DryRule::mlxcel ? 1 : 0),
        [=, most = longest](i32 lag, i32 length) mutable {
          const Token token = text[end - lag];
          length = lesser(length, most);
          if (token == last_token && length <= last_length) return last_length == most;
          if (straddles) {
            const i32 last = end - 1 - lag;
            const i32 start =
                starts->latest_in(last + 1 - lesser(length, breakers.longest()), last);
            if (start >= 0) length = last - start;
          }
          last_token = token;
          last_length = length;
          report(token, length);
          return length == most;
        });
  }

  template <class Breakers>
  [[nodiscard]] TD_FN bool penalises(Token token, i32 length, Breakers breakers) const {
    return length >= allowed &&
           (rule != DryRule::llama_cpp || breakers.length_at(token, Automaton::kRoot) == 0);
  }

  [[nodiscard]] TD_FN Edit edit_for(i32 length) const {
    double power = 1;
    double square = base;
    for (i32 exponent = length - allowed; exponent > 0; exponent /= 2, square *= square) {
      if (exponent % 2 == 1) power *= square;
    }
    return {1, -clamped(multiplier * saturate(power), -kLargest, kLargest)};
  }

  // The longest repeat that the latest breaker leaves. Every match is a copy of the history's
  // ending, so one limit serves them all, and it need look no further back than they reach.
  template <class Team, class Text, class Breakers>
  TD_FN i32 breaker_limit(Team& team, const Step& step, Text text, Breakers breakers,
                          i32 reach) const {
    if (breakers.longest() == 0) return reach;
    const i32 begin = step.sequence.history.begin_of(window);
    const i32 end = step.sequence.history.length;
    const i32 from = greater(begin, end - reach - breakers.longest());
    const i32 to = rule == DryRule::llama_cpp ? end : end - 1;
    // Each thread reads a tail's length past its share, so a share is no shorter than that.
    const i32 share = greater(ceil_div(to - from, team.size()), breakers.longest());
    const u64 latest = max_over(team, ceil_div(to - from, share), [=](i32 i) {
      u64 found = 0;
      const i32 stop = to - i * share;
      each_breaker(breakers, text, greater(stop - share, from), stop, end, [&](i32 at, i32 size) {
        found = static_cast<u64>(at) << 32 | static_cast<u32>(size);
        return true;
      });
      return found;
    });
    if (latest == 0) return reach;
    const auto start = static_cast<i32>(latest >> 32);
    return end - start - (rule == DryRule::llama_cpp ? static_cast<i32>(latest & 0xFFFFFFFF) : 1);
  }

  // Under the mlxcel rule, a breaker that the history's ending only begins may be complete in an
  // earlier copy of that ending, and stops that match alone.
  template <class Text, class Breakers>
  TD_FN static bool ends_inside_breaker(Text text, Breakers breakers, i32 begin, i32 end) {
    for (i32 at = greater(begin, end - breakers.longest() + 1); at < end - 1; ++at) {
      if (breakers.is_opener(text[at])) return true;
    }
    return false;
  }
};

}  // namespace tokendraw
