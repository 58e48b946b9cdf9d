#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Repetition, frequency and presence penalties.
struct Penalties {
  static constexpr Stage kStage = Stage::penalties;
  float repeat;
  float frequency;
  float presence;
  Window window;
  bool output_only;  // frequency and presence leave the prompt out, though repetition counts it

  static std::optional<Penalties> make(Builder& builder) {
    const Settings& s = builder.settings;
    const bool llama = s.dialect == Dialect::llama_cpp;
    const Window window =
        Window::of(s.repeat_last_n.value_or(llama ? 64 : -1), s.penalize_prompt.value_or(true));
    const bool neutral =
        s.repeat_penalty == 1 && s.frequency_penalty == 0 && s.presence_penalty == 0;
    if (neutral || window.size == 0) return {};
    builder.needs.counts_window = window.size;
    builder.reads_back(window.size);
    return Penalties{s.repeat_penalty, s.frequency_penalty, s.presence_penalty, window,
                     !s.penalize_prompt.value_or(llama)};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    const TokenTable table = counted(row.team(), step.sequence);
    row.edit_each(table.size(), [table, self = *this](i32 i) {
      const TokenTable::Entry& entry = table[i];
      return TokenEdit{entry.first != 0 ? entry.token() : kNoToken, self.edit_for(entry)};
    });
  }

  [[nodiscard]] bool only_lowers() const { return repeat >= 1 && frequency >= 0 && presence >= 0; }

  // The counts, brought up to date.
  template <class Team>
  TD_FN const TokenTable& counted(Team& team, SequenceState& sequence) const {
    const History history = sequence.history;
    sequence.counts.cover(team, history, history.begin_of(window), history.length);
    return sequence.counts.table();
  }

  [[nodiscard]] TD_FN Edit edit_for(const TokenTable::Entry& entry) const {
    const auto count = static_cast<i32>(output_only ? entry.second : entry.first);
    const float loss = count > 0 ? static_cast<float>(count) * frequency + presence : 0;
    return {repeat, fabsf(loss) < kInfinity ? -loss : -copysignf(kLargest, loss)};
  }
};

}  // namespace tokendraw
