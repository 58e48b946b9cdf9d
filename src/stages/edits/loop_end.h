#pragma once

#include "stages/stage.h"

namespace tokendraw {

inline LoopRule rule_of(const LoopDetection& given) {
  return {greater(given.min_pattern_size, 1), given.max_pattern_size, greater(given.min_count, 2)};
}

// Allows only the stop tokens once the output ends in a loop, if any of them is live.
struct LoopEnd {
  static constexpr Traits kTraits{"loop_end", Effect::mask};
  LoopRule rule;
  Slice stops;
  bool spares_thinking;  // ThinkingBudget closes it instead

  static StageSpec describe() {
    return {.position = Position::first,
            .section = "text",
            .settings = {{.name = "repetition_detection",
                          .place = LoopDetection(),
                          .help = "Finds loops: `max_pattern_size`, `min_pattern_size`, "
                                  "`min_count`, and an `action` of `end`, `close_thinking` or "
                                  "`report`",
                          .turns_on = true}}};
  }

  static std::optional<LoopEnd> make(Builder& builder) {
    const auto given = builder.get<LoopDetection>("repetition_detection");
    if (given.max_pattern_size == 0) return {};
    const LoopRule rule = builder.loops = rule_of(given);
    builder.reads_back(rule.longest * rule.count + 1);
    if (given.action == LoopAction::report || builder.stop_tokens.empty()) return {};
    return LoopEnd{rule, builder.store(builder.stop_tokens),
                   given.action == LoopAction::close_thinking};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    auto& team = row.team();
    const History history = step.sequence.history;
    if (spares_thinking && step.sequence.steering->is_thinking(history)) return;
    if (rule.period_at(team, history, history.length) == 0) return;
    const Token* tokens = step.words(stops);
    if (max_over(team, stops.size, [&](i32 i) { return row.is_live(tokens[i]) ? 1U : 0U; }) == 0)
      return;
    row.allow_only([tokens, size = stops.size](i32 group) {
      u64 allowed = 0;
      for (i32 i = count_below(tokens, size, group * kGroupSize);
           i < size && tokens[i] / kGroupSize == group; ++i)
        allowed |= u64{1} << (tokens[i] % kGroupSize);
      return allowed;
    });
  }
};

}  // namespace tokendraw
