#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Repetition, frequency and presence penalties.
struct Penalties {
  static constexpr Traits kTraits{"penalties", Effect::sparse_edit, Traits::kEditsCandidates};
  static constexpr i32 kLongestDecay = 1 << 16;  // the sum of its weights has to fit 32 bits
  float repeat;
  float frequency;
  float presence;
  // A Window and a Slice would leave FadingPenalties no room in an Instruction.
  i32 last_n;
  i32 exempt;  // where the pool holds their number and then the sorted tokens; -1 for none
  bool with_prompt;
  bool output_only;  // frequency and presence leave the prompt out, though repetition counts it

  static StageSpec describe() {
    return {
        .letter = 'e',
        .after = {"", "", "", "dry"},
        .section = "penalties",
        .settings =
            {{.name = "repeat_penalty",
              .place = &Settings::repeat_penalty,
              .help =
                  "Divides a repeated token's logit if that is positive, and multiplies any other",
              .range = kPositive,
              .aliases = {"repetition_penalty", "rep_pen"},
              .turns_on = true},
             {.name = "frequency_penalty",
              .place = &Settings::frequency_penalty,
              .help = "Taken from a token's logit for each time that it occurs",
              .aliases = {"freq_pen"},
              .turns_on = true},
             {.name = "presence_penalty",
              .place = &Settings::presence_penalty,
              .help = "Taken from the logit of each token that occurs",
              .aliases = {"presence_pen"},
              .turns_on = true},
             {.name = "repeat_last_n",
              .place = &Settings::repeat_last_n,
              .help =
                  "The penalties' window. Unset: 64 in the llama.cpp dialect, 320 in koboldcpp, "
                  "1024 in text-generation-webui, and the whole history in the others",
              .range = kFromMinusOne,
              .aliases = {"penalty_last_n", "rep_pen_range", "repetition_penalty_range",
                          "repetition_range", "penalty_range"}},
             {.name = "penalize_prompt",
              .place = &Settings::penalize_prompt,
              .help = "Whether all three penalties count the prompt. Unset: repetition does, and "
                      "the other two do except in the vllm and transformers dialects"},
             {.name = "repeat_slope",
              .place = 1.F,
              .help = "A token that is only in the older half of the window gets `1 + (repeat - 1) "
                      "* slope` for a `repeat` above 1. 0, and 1 or more, are off",
              .range = kNotNegative,
              .aliases = {"rep_pen_slope"}},
             {.name = "repeat_decay",
              .place = std::int32_t{0},
              .help = "The number of tokens before the window over which all three penalties fade "
                      "to nothing",
              .range = {0, kLongestDecay},
              .aliases = {"rep_pen_decay", "repetition_decay"}},
             {.name = "penalty_exempt_tokens",
              .place = std::vector<Token>(),
              .help = "Tokens that all three penalties spare"}},
        .requirement = "the penalties need a penalty, and a repeat_last_n other than 0"};
  }

  // Where they fade, the stage is a FadingPenalties.
  static std::optional<Penalties> make(Builder& builder) {
    const std::optional<Penalties> made = at_full_strength(builder);
    if (!made || made->slopes(builder) || made->decays(builder)) return {};
    return made->with_exempt_tokens(builder);
  }

  static i32 default_window(Dialect dialect) {
    switch (dialect) {
      case Dialect::llama_cpp:
        return 64;
      case Dialect::koboldcpp:
        return 320;
      case Dialect::text_generation_webui:
        return 1024;
      default:
        return -1;
    }
  }

  static std::optional<Penalties> at_full_strength(Builder& builder) {
    const Settings& s = builder.settings;
    const bool counts_prompt = s.dialect != Dialect::vllm && s.dialect != Dialect::transformers;
    const Window window = Window::of(s.repeat_last_n.value_or(default_window(s.dialect)),
                                     s.penalize_prompt.value_or(true));
    const bool neutral =
        s.repeat_penalty == 1 && s.frequency_penalty == 0 && s.presence_penalty == 0;
    if (neutral || window.size == 0) return {};
    builder.needs.counts_window = window.size;
    builder.reads_back(window.size);
    return Penalties{.repeat = s.repeat_penalty,
                     .frequency = s.frequency_penalty,
                     .presence = s.presence_penalty,
                     .last_n = window.size,
                     .exempt = -1,
                     .with_prompt = window.with_prompt,
                     .output_only = !s.penalize_prompt.value_or(counts_prompt)};
  }

  [[nodiscard]] Penalties with_exempt_tokens(Builder& builder) const {
    Penalties sparing = *this;
    const auto tokens = builder.get<std::vector<Token>>("penalty_exempt_tokens");
    if (tokens.empty()) return sparing;
    const auto count = static_cast<i32>(tokens.size());
    sparing.exempt = builder.store({&count, 1}).offset;
    builder.store_set(tokens);
    return sparing;
  }

  [[nodiscard]] TD_FN Window window() const { return {last_n, with_prompt}; }

  [[nodiscard]] TD_FN bool spares(const i32* pool, Token token) const {
    return exempt >= 0 && index_of(pool + exempt + 1, pool[exempt], token) >= 0;
  }

  [[nodiscard]] bool slopes(const Builder& builder) const {
    const auto slope = builder.get<float>("repeat_slope");
    return repeat > 1 && slope > 0 && slope < 1;
  }

  [[nodiscard]] bool decays(const Builder& builder) const {
    return last_n < kMaxHistory && builder.get<std::int32_t>("repeat_decay") > 0;
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    const TokenTable table = counted(row.team(), step.sequence);
    row.edit_each(table.size(), [table, pool = step.pool, self = *this](i32 i) {
      const TokenTable::Entry& entry = table[i];
      const bool applies = entry.first != 0 && !self.spares(pool, entry.token());
      return TokenEdit{applies ? entry.token() : kNoToken, self.edit_for(entry)};
    });
  }

  [[nodiscard]] EditBounds edit_bounds() const {
    return {.most_tokens = last_n,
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
    use([&table = counted(team, step.sequence), &step, this](Token token) {
      const TokenTable::Entry entry = table.find(token);
      return entry.first != 0 && !spares(step.pool, token) ? edit_for(entry) : Edit{};
    });
  }

  // The counts, brought up to date.
  template <class Team>
  TD_FN const TokenTable& counted(Team& team, SequenceState& sequence) const {
    const History history = sequence.history;
    sequence.counts.cover(team, history, history.begin_of(window()), history.length);
    return sequence.counts.table();
  }

  [[nodiscard]] TD_FN Edit edit_for(const TokenTable::Entry& entry) const {
    const auto count = static_cast<i32>(output_only ? entry.second : entry.first);
    const float loss = count > 0 ? static_cast<float>(count) * frequency + presence : 0;
    return edit_of(repeat, loss);
  }

  TD_FN static Edit edit_of(float divisor, float loss) {
    return {divisor, fabsf(loss) < kInfinity ? -loss : -copysignf(kLargest, loss)};
  }
};

}  // namespace tokendraw
