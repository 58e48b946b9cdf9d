#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Forces the end marker, a token at a time, once the thinking has used its budget.
struct ThinkingBudget {
  static constexpr Traits kTraits{"thinking_budget", Effect::mask};
  i32 budget;
  Slice start;
  Slice end;

  static StageSpec describe() {
    return {
        .position = Position::first,
        .section = "bans",
        .settings =
            {{.name = "thinking_budget",
              .place = &Settings::thinking_budget,
              .help = "Once this many tokens follow the latest unclosed start marker, forces the "
                      "end marker a token at a time. A banned token is not forced. -1 is off",
              .range = kFromMinusOne,
              .aliases = {"reasoning_budget_tokens", "reasoning_budget", "thinking_budget_tokens",
                          "thinking_token_budget"},
              .turns_on = true},
             {.name = "thinking_start_tokens",
              .place = &Settings::thinking_start_tokens,
              .help = "The start marker of the thinking. Empty: the output starts inside it"},
             {.name = "thinking_end_tokens",
              .place = &Settings::thinking_end_tokens,
              .help = "The end marker of the thinking"}},
        .requirement = "there is no thinking_budget"};
  }

  static std::optional<ThinkingBudget> make(Builder& builder) {
    const Settings& settings = builder.settings;
    check_marker("thinking_start_tokens", settings.thinking_start_tokens);
    check_marker("thinking_end_tokens", settings.thinking_end_tokens);
    if (settings.thinking_budget < 0) return {};
    if (settings.thinking_end_tokens.empty()) {
      refuse("thinking_budget", "needs thinking_end_tokens");
    }
    builder.reads_back(kMaxHistory);
    return ThinkingBudget{settings.thinking_budget, builder.store(settings.thinking_start_tokens),
                          builder.store(settings.thinking_end_tokens)};
  }

  static void check_marker(const char* name, std::span<const Token> marker) {
    if (marker.size() <= kMaxPhraseTokens) return;
    refuse(name, "holds more than " + std::to_string(kMaxPhraseTokens) + " tokens");
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    const History history = step.sequence.history;
    const ThinkingState latest = latest_marker(row.team(), step);
    const bool open = start.size > 0 ? latest.open : latest.marker_end <= history.prompt;
    const i32 begin = start.size > 0 ? latest.marker_end : history.prompt;
    if (!open || history.length - begin < budget) return;

    const Token* marker = step.words(end);
    i32 written = end.size - 1;
    while (!history.has_before(begin, history.length, marker, written)) --written;
    const Token forced = marker[written];
    if (!row.is_live(forced)) return;
    row.allow_only([forced](i32 group) {
      return group == forced / kGroupSize ? u64{1} << (forced % kGroupSize) : 0;
    });
  }

  template <class Team>
  TD_FN ThinkingState latest_marker(Team& team, Step& step) const {
    const History history = step.sequence.history;
    const Token* opening = step.words(start);
    const Token* closing = step.words(end);
    ThinkingState state = step.sequence.thinking;
    const u32 event = max_over(team, history.length - state.covered, [&](i32 i) -> u32 {
      const i32 after = state.covered + i + 1;
      const auto code = static_cast<u32>(after) * 2;
      if (history.has_before(0, after, closing, end.size)) return code;
      return start.size > 0 && history.has_before(0, after, opening, start.size) ? code + 1 : 0;
    });
    if (event != 0) state = {0, static_cast<i32>(event / 2), event % 2 == 1};
    state.covered = history.length;
    once(team, [&] { step.sequence.thinking = state; });
    return state;
  }
};

}  // namespace tokendraw
