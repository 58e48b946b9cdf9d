#pragma once

#include "stages/stage.h"

namespace tokendraw {

// Biases the token that would complete a sequence.
struct SequenceBiases {
  static constexpr Traits kTraits{"sequence_bias", Effect::sparse_edit};
  static constexpr i32 kEntryWords = 3;  // the sequence's offset and size, and the bits of its bias
  // The entries that end in one token are a run. Run i is the pool's [runs[i], runs[i + 1]).
  Slice runs;
  bool adds_infinity;

  static StageSpec describe() {
    return {.position = Position::first,
            .section = "bans",
            .settings = {{.name = "sequence_bias",
                          .place = std::vector<SequenceBias>(),
                          .help = "`[[tokens, bias], ...]`. Added to the logit of the token that "
                                  "would complete the sequence. Biases for one token add up",
                          .turns_on = true}}};
  }

  static std::optional<SequenceBiases> make(Builder& builder) {
    auto biases = builder.get<std::vector<SequenceBias>>("sequence_bias");
    if (biases.empty()) return {};
    std::stable_sort(biases.begin(), biases.end(), [](const auto& a, const auto& b) {
      return a.tokens.back() < b.tokens.back();
    });
    std::vector<i32> entries;
    std::vector<i32> runs;
    Token last = kNoToken;
    for (const auto& [tokens, bias] : biases) {
      if (tokens.back() != last) runs.push_back(static_cast<i32>(entries.size()));
      last = tokens.back();
      const Slice sequence = builder.store(tokens);
      entries.insert(entries.end(), {sequence.offset, sequence.size, bits_as<i32>(bias)});
      builder.reads_back(sequence.size);
    }
    const Slice stored = builder.store(entries);
    runs.push_back(stored.size);
    for (i32& start : runs) start += stored.offset;
    return SequenceBiases{builder.store(runs),
                          std::ranges::count(biases, kInfinity, &SequenceBias::bias) > 0};
  }

  [[nodiscard]] EditBounds edit_bounds() const {
    return {
        .most_tokens = runs.size - 1, .bans = true, .adds = true, .adds_infinity = adds_infinity};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    const History history = step.sequence.history;
    row.edit_each(runs.size - 1, [history, run = step.words(runs), pool = step.pool](i32 i) {
      TokenEdit total{kNoToken, {}};
      for (i32 entry = run[i]; entry < run[i + 1]; entry += kEntryWords) {
        const Token* sequence = pool + pool[entry];
        const i32 lead = pool[entry + 1] - 1;
        if (!history.has_before(0, history.length, sequence, lead)) continue;
        total.token = sequence[lead];
        total.change.add = Edit{1, bits_as<float>(pool[entry + 2])}.applied_to(total.change.add);
      }
      return total;
    });
  }
};

}  // namespace tokendraw
