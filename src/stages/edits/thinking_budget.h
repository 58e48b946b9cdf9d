#pragma once

#include "stages/edits/loop_end.h"

namespace tokendraw {

// Closes the thinking once it has used its budget, or loops. It forces the message and then the end
// marker, a token at a time. How far that has come is read from the history, so it needs no state.
struct ThinkingBudget {
  static constexpr Traits kTraits{"thinking_budget", Effect::mask};
  // A character has up to this many bytes to come, so no wait for its end is longer in tokens.
  static constexpr i32 kLongestWait = 3;
  i32 budget;
  LoopRule loops;
  Slice closing;  // the message and the marker
  i32 message_size;

  static StageSpec describe() {
    using Tags = std::vector<std::string>;
    return {
        .position = Position::first,
        .section = "thinking",
        .settings =
            {{.name = "thinking_budget",
              .place = &Settings::thinking_budget,
              .help = "Once this many tokens follow the latest unclosed start marker, forces the "
                      "end marker a token at a time. A banned token is not forced. -1 is off",
              .range = kFromMinusOne,
              .aliases = {"reasoning_budget_tokens", "reasoning_budget", "thinking_budget_tokens",
                          "thinking_token_budget"},
              .turns_on = true},
             {.name = "thinking_start_tags",
              .place = Tags(),
              .help = "Texts that open the thinking. With no start marker, the output starts "
                      "inside it",
              .range = {0, kMaxTags}},
             {.name = "thinking_end_tags",
              .place = Tags(),
              .help = "Texts that close the thinking. The first is the one that is forced",
              .range = {0, kMaxTags}},
             {.name = "thinking_start_tokens",
              .place = &Settings::thinking_start_tokens,
              .help = "A start marker as tokens. A text here is a tag"},
             {.name = "thinking_end_tokens",
              .place = &Settings::thinking_end_tokens,
              .help = "An end marker as tokens, which is then the one that is forced. A text here "
                      "is a tag"},
             {.name = "thinking_message",
              .place = std::vector<Token>(),
              .help = "A text, or tokens, to force before a forced end marker"}},
        .requirement = "there is no thinking_budget"};
  }

  static bool closes_loops(const LoopDetection& given) {
    return given.max_pattern_size > 0 && given.action == LoopAction::close_thinking;
  }

  static std::optional<ThinkingBudget> make(Builder& builder) {
    const Settings& settings = builder.settings;
    check_size("thinking_start_tokens", settings.thinking_start_tokens);
    check_size("thinking_end_tokens", settings.thinking_end_tokens);
    const auto loops = builder.get<LoopDetection>("repetition_detection");
    if (settings.thinking_budget < 0 && !closes_loops(loops)) return {};
    auto tokens = builder.get<std::vector<Token>>("thinking_message");
    check_size("thinking_message", tokens);
    const auto message_size = static_cast<i32>(tokens.size());
    tokens.insert(tokens.end(), settings.thinking_end_tokens.begin(),
                  settings.thinking_end_tokens.end());
    builder.reads_back(kMaxHistory);
    return ThinkingBudget{settings.thinking_budget >= 0 ? settings.thinking_budget : INT32_MAX,
                          closes_loops(loops) ? rule_of(loops) : LoopRule(), builder.store(tokens),
                          message_size};
  }

  static void check_size(const char* name, std::span<const Token> tokens) {
    if (tokens.size() <= kMaxPhraseTokens) return;
    refuse(name, "holds more than " + std::to_string(kMaxPhraseTokens) + " tokens");
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    if (!step.sequence.steering->is_thinking(step.sequence.history)) return;
    row.team().sync();
    const i32 next = next_to_force(row.team(), step);
    if (next < 0) return;
    // A ban on part of the message must not keep the thinking open.
    const Token* tokens = step.words(closing);
    const Token forced = tokens[row.is_live(tokens[next]) ? next : greater(next, message_size)];
    if (!row.is_live(forced)) return;
    row.allow_only([forced](i32 group) {
      return group == forced / kGroupSize ? u64{1} << (forced % kGroupSize) : 0;
    });
  }

  // An index into `closing`, or -1.
  template <class Team>
  TD_FN i32 next_to_force(Team& team, const Step& step) const {
    const History history = step.sequence.history;
    const Steering& steering = *step.sequence.steering;
    const i32 begin = steering.thinking.begin(steering.tables.markers, history);
    const auto was_due = [&](i32 ago) {
      const i32 position = history.length - ago;
      return position - begin >= budget || loops.period_at(team, history, position) > 0;
    };
    const auto ends_with = [&](i32 from, i32 count) {
      return history.has_before(begin, history.length, step.words(closing) + from, count);
    };
    const bool is_due = was_due(0);
    if (!is_due && loops.longest == 0) return -1;

    // The model may have begun the marker by itself, and then gets no message.
    i32 of_marker = is_due ? closing.size - message_size - 1 : 0;
    while (!ends_with(message_size, of_marker)) --of_marker;
    for (i32 written = closing.size - 1; written >= greater(of_marker, 1); --written) {
      if (ends_with(0, written) && was_due(written)) return written;
    }
    if (of_marker > 0) return message_size + of_marker;
    const TokenTexts texts = steering.tables.texts;
    const bool waits = is_due && texts.exists() &&
                       texts.ends_inside_character(history.tokens, history.length) &&
                       !was_due(kLongestWait);
    return is_due && !waits ? 0 : -1;
  }
};

}  // namespace tokendraw
