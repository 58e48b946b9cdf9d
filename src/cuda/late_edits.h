// Penalties and DRY that only lower logits need not touch the row: a token that is below a bound
// stays below it. So the row's head is found first, with some to spare, and only that is edited.
#pragma once

#include "cuda/head.h"

namespace tokendraw::cuda {

// Starts the misses for the history that the stages will search.
template <class Hw>
TD_FN void prefetch_history() {
  constexpr i32 kLine = 128 / sizeof(Token);
  const SequenceState& state = Hw::shared().slot.state;
  const i32 length = state.history.length;
  BlockTeam<Hw>::each(ceil_div(state.n_searched(), kLine),
                      [=, tokens = state.history.tokens](i32 i) {
                        Hw::prefetch(tokens + (length - 1 - i * kLine));
                      });
  if (const i32* breakers = Hw::shared().step.breakers.words()) Hw::prefetch(breakers);
}

template <class Hw>
class LateEdits {
 public:
  using Found = typename QuickHead<Hw>::Found;

  // What QuickHead::find would give after the edits.
  TD_OUTLINE static Found find(RawRow row, bool has_edits) {
    const QuickPlan& plan = Hw::shared().slot.quick;
    prefetch_history<Hw>();
    const i32 with_spare = plan.has_top_k ? lesser(2 * plan.head + 16, 104) : 64;
    Found net = QuickHead<Hw>::find(row, has_edits, with_spare, [](float bound) { return bound; });
    // If the edits take too many below the net, a second is cast as low as the first one shows.
    float reached = -kLargest;
    while (net.count > 0) {
      const i32 index = Bins<Hw>::first_group();
      const Find own =
          edited(index < net.count ? Finds<Hw>::at(index) : Find{kNoToken, -kInfinity});
      Finds<Hw>::restart();
      const float most = Bins<Hw>::fill(greater(own.logit, -kLargest));
      Hw::barrier();
      reached = greater(reached, Bins<Hw>::kth(most, plan.head));
      const float bound = plan.head_bound(reached);
      if (bound >= net.bound) {
        if (own.logit >= bound) Finds<Hw>::add(own);
        Hw::barrier();
        return QuickHead<Hw>::found_from(bound);
      }
      Finds<Hw>::open_from(bound, group_of(row.n_vocab + kGroupSize - 1));
      net = QuickHead<Hw>::collect(row, has_edits, bound);
    }
    return {};
  }

 private:
  // The threads' tokens, hashed into chains, and the longest repeat that each would extend.
  struct Lengths {
    u32 first[Hw::kThreads];  // a thread's number plus 1, or 0
    u32 next[Hw::kThreads];
    Token tokens[Hw::kThreads];
    u32 longest[Hw::kThreads];

    TD_FN u32& chain_of(Token token) { return first[token & (Hw::kThreads - 1)]; }
  };

  TD_FN static Find edited(Find own) {
    Shared& shared = Hw::shared();
    const Program& program = shared.slot.program;
    const TokenTable& counts = shared.slot.state.counts.table();
    if (own.id != kNoToken && counts.size() > 0) Hw::prefetch(counts.home_of(own.id));
    TD_NO_UNROLL
    for (i32 i = shared.slot.quick.early_edits; i < program.edits_end; ++i) {
      program.stages[i].visit<QuickPlan::LateStages>(
          [&](const auto& stage) { own.logit = edit_of(stage, own.id).applied_to(own.logit); });
    }
    return own;
  }

  TD_FN static Edit edit_of(const Penalties& stage, Token token) {
    BlockTeam<Hw> team;
    const TokenTable& table = stage.counted(team, Hw::shared().slot.state);
    const TokenTable::Entry entry = token != kNoToken ? table.find(token) : TokenTable::Entry{};
    return entry.first != 0 ? stage.edit_for(entry) : Edit{};
  }

  TD_FN static Edit edit_of(const Dry& stage, Token token) {
    static_assert(sizeof(Lengths) <= sizeof(Key) * kListCapacity / 2);
    BlockTeam<Hw> team;
    Step& step = Hw::shared().step;
    auto& lengths = *reinterpret_cast<Lengths*>(Hw::shared().list);
    const i32 thread = Hw::thread();
    lengths.first[thread] = lengths.longest[thread] = 0;
    lengths.tokens[thread] = token;
    Hw::barrier();
    if (token != kNoToken)
      lengths.next[thread] = Hw::exchange(&lengths.chain_of(token), static_cast<u32>(thread) + 1);
    Hw::barrier();

    // Lengths count from 1 here, since a repeat of none can be penalised.
    const Token* text = step.sequence.history.tokens;
    stage.each_repeat(team, step, text, step.breakers, [&](Token next, i32 length) {
      for (u32 at = lengths.chain_of(next); at != 0; at = lengths.next[at - 1]) {
        if (lengths.tokens[at - 1] == next)
          Hw::fetch_max(&lengths.longest[at - 1], static_cast<u32>(length) + 1);
      }
    });
    const auto reach = static_cast<i32>(team.max(lengths.longest[thread])) - 1;
    if (reach < 0) return {};
    const i32 limit = stage.breaker_limit(team, step, text, step.breakers, reach);
    const i32 length = lesser(static_cast<i32>(lengths.longest[thread]) - 1, limit);
    return stage.penalises(token, length, step.breakers) ? stage.edit_for(length) : Edit{};
  }
};

}  // namespace tokendraw::cuda
