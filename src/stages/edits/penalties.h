#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Repetition, frequency and presence penalties.
struct Penalties {
  static constexpr Traits kTraits{"penalties", Effect::sparse_edit, Traits::kEditsCandidates};
  float repeat;
  float frequency;
  float presence;
  Window window;
  bool output_only;  // frequency and presence leave the prompt out, though repetition counts it

  static StageSpec describe() {
    return {
        .letter = 'e',
        .section = "penalties",
        .settings =
            {{.name = "repeat_penalty",
              .place = &Settings::repeat_penalty,
              .help =
                  "Divides a repeated token's logit if that is positive, and multiplies any other",
              .range = kPositive,
              .aliases = {"repetition_penalty"},
              .turns_on = true},
             {.name = "frequency_penalty",
              .place = &Settings::frequency_penalty,
              .help = "Taken from a token's logit for each time that it occurs",
              .turns_on = true},
             {.name = "presence_penalty",
              .place = &Settings::presence_penalty,
              .help = "Taken from the logit of each token that occurs",
              .turns_on = true},
             {.name = "repeat_last_n",
              .place = &Settings::repeat_last_n,
              .help = "The penalties' window. Unset: 64 in the llama.cpp dialect, and the whole "
                      "history in the others",
              .range = kFromMinusOne,
              .aliases = {"penalty_last_n"}},
             {.name = "penalize_prompt",
              .place = &Settings::penalize_prompt,
              .help = "Whether all three penalties count the prompt. Unset: repetition does, and "
                      "the other two do only in the llama.cpp dialect"}},
        .requirement = "the penalties need a penalty, and a repeat_last_n other than 0"};
  }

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

  [[nodiscard]] EditBounds edit_bounds() const {
    return {.most_tokens = window.size,
            .repeat = repeat,
            .adds = true,
            .only_lowers = repeat >= 1 && frequency >= 0 && presence >= 0};
  }

  // Most of the best tokens are in the history. The cap keeps a usual list within a GPU's bins.
  static i32 spare_candidates(i32 n_best) {
    return n_best <= 64 ? lesser(8 + n_best, 104 - n_best) : n_best;
  }

  // Calls use(edit_of), where edit_of(token) is what `apply` would do to that token.
  template <class Team, class Use>
  TD_FN void with_edits(Team& team, Step& step, Use use) const {
    use([&table = counted(team, step.sequence), this](Token token) {
      const TokenTable::Entry entry = table.find(token);
      return entry.first != 0 ? edit_for(entry) : Edit{};
    });
  }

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
