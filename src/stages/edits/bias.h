#pragma once

#include "stages/stage.h"

namespace tokendraw {

// logit_bias, and the bans of ignore_eos.
struct Bias {
  static constexpr Traits kTraits{"logit_bias", Effect::sparse_edit};
  Slice pairs;  // token, then the bits of its bias; one pair a token
  bool adds_infinity;

  static StageSpec describe() {
    return {
        .position = Position::first,
        .section = "bans",
        .settings = {{.name = "logit_bias",
                      .place = &Settings::logit_bias,
                      .help = "Added to the logit. `[[token, bias], ...]`, `{\"token\": bias}` or "
                              "`[{\"token\": t, \"bias\": b}]`. `false` or `-Infinity` bans. "
                              "Entries for one token add up",
                      .turns_on = true},
                     {.name = "ignore_eos",
                      .place = &Settings::ignore_eos,
                      .help = "Bans the stop tokens for good, as llama.cpp does, in every dialect",
                      .aliases = {"ban_eos_token"},
                      .turns_on = true}},
        .also_reads = {"stop_token_ids"}};
  }

  static std::optional<Bias> make(Builder& builder) {
    std::vector<LogitBias> entries = builder.settings.logit_bias;
    if (builder.settings.ignore_eos) {
      for (const Token token : builder.stop_tokens_for("ignore_eos"))
        entries.push_back({token, -kInfinity});
    }
    if (entries.empty()) return {};
    std::stable_sort(entries.begin(), entries.end(),
                     [](const LogitBias& a, const LogitBias& b) { return a.token < b.token; });
    std::vector<i32> words;
    for (const auto& [token, bias] : entries) {
      if (words.empty() || words[words.size() - 2] != token) words.insert(words.end(), {token, 0});
      words.back() = bits_as<i32>(Edit{1, bias}.applied_to(bits_as<float>(words.back())));
    }
    return Bias{builder.store(words), std::ranges::count(entries, kInfinity, &LogitBias::bias) > 0};
  }

  [[nodiscard]] EditBounds edit_bounds() const {
    return {.most_tokens = pairs.size / 2,
            .bans = true,
            .adds = true,
            .adds_infinity = adds_infinity,
            .reads_history = false};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    const i32* words = step.words(pairs);
    row.edit_each(pairs.size / 2, [=](i64 i) {
      return TokenEdit{words[2 * i], {1, bits_as<float>(words[2 * i + 1])}};
    });
  }
};

}  // namespace tokendraw
