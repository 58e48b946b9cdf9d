#pragma once

#include "stages/edits/penalties.h"

namespace tokendraw {

// The penalties where older tokens count for less: by a slope, in the older half of the window, or
// by a decay, beyond the window. The near tokens are counted as usual, and the far ones afresh in
// each step, since their weights change. It has no EditBounds, as its tokens' divisors differ.
struct FadingPenalties {
  static constexpr Traits kTraits{"penalties", Effect::sparse_edit};
  Penalties full;
  float slope;
  i32 decay;  // 0 where the slope applies

  static std::optional<FadingPenalties> make(Builder& builder) {
    const std::optional<Penalties> full = Penalties::at_full_strength(builder);
    if (!full) return {};
    const bool slopes = full->slopes(builder);
    const bool decays = full->decays(builder);
    if (slopes && decays) refuse("repeat_slope", "cannot run together with repeat_decay");
    if (!slopes && !decays) return {};
    const i32 decay = decays ? builder.get<std::int32_t>("repeat_decay") : 0;
    builder.needs.fading_window = decays ? decay : full->last_n;
    builder.reads_back(lesser(full->last_n + decay, kMaxHistory));
    return FadingPenalties{full->with_exempt_tokens(builder), builder.get<float>("repeat_slope"),
                           decay};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    auto& team = row.team();
    SequenceState& sequence = step.sequence;
    const History history = sequence.history;
    const Window window = full.window();
    const i32 begin = history.begin_of({window.size + greater(decay - 1, 0), window.with_prompt});
    const i32 span = window.size == kMaxHistory ? history.length - begin : window.size;
    const i32 near_begin = greater(begin, history.length - (decay > 0 ? span : span / 2));
    sequence.counts.cover(team, history, near_begin, history.length);

    // Weights are whole numbers, so their sum does not depend on the order of the threads.
    TokenTable& table = sequence.dry_longest;
    team.each(near_begin - begin, [&](i32 i) {
      const i32 position = begin + i;
      const auto weight = static_cast<u32>(decay > 0 ? decay - (near_begin - position) : 1);
      TokenTable::Entry& entry = table.entry(team, history.tokens[position]);
      team.raise(&entry.first, weight);
      if (!full.output_only || position >= history.prompt) team.fetch_add(&entry.second, weight);
    });
    team.sync();

    const TokenTable near = sequence.counts.table();
    row.edit_each(near.size() + table.size(),
                  [near, far = table, pool = step.pool, self = *this](i32 i) {
                    const bool is_near = i < near.size();
                    const Token token = (is_near ? near[i] : far[i - near.size()]).token();
                    const TokenTable::Entry counts = near.find(token);
                    if (is_near != (counts.first != 0) || self.full.spares(pool, token))
                      return TokenEdit{kNoToken, {}};
                    return TokenEdit{token, self.edit_for(counts, far.find(token))};
                  });
    table.clear(team);
  }

  // Of the far tokens, `first` is the largest weight and `second` the sum of the weights.
  [[nodiscard]] TD_FN Edit edit_for(const TokenTable::Entry& near,
                                    const TokenTable::Entry& far) const {
    const auto unit = static_cast<float>(greater(decay, 1));
    const float share = near.first != 0 ? 1 : static_cast<float>(far.first) / unit;
    const float count = static_cast<float>(full.output_only ? near.second : near.first) +
                        static_cast<float>(far.second) / unit;
    const float loss = count > 0 ? count * full.frequency + share * full.presence : 0;
    const float faded = 1 + (full.repeat - 1) * (decay > 0 ? share : slope);
    return Penalties::edit_of(near.first != 0 ? full.repeat : faded, loss);
  }
};

}  // namespace tokendraw
