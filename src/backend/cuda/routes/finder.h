// The GPU's list of candidates: a token to a thread, in shared memory.
#pragma once

#include "backend/cuda/routes/best_tokens.h"

namespace tokendraw::cuda {

// Prefetches the history that the stages will search.
template <class Hw>
TD_FN void prefetch_history() {
  constexpr i32 kLine = 128 / sizeof(Token);
  const SequenceState& state = Hw::shared().slot.state;
  const Token* newest = state.history.tokens + state.history.length;
  BlockTeam<Hw>::each(ceil_div(state.n_searched(), kLine),
                      [=](i32 i) { Hw::prefetch_near(newest - 1 - i * kLine); });
  if (const i32* breakers = Hw::shared().step.breakers.words()) Hw::prefetch_near(breakers);
}

// Prefetches a token's count.
template <class Hw>
TD_FN void prefetch_count(Token token) {
  const TokenTable& counts = Hw::shared().slot.state.counts.table();
  if (token != kNoToken && counts.size() > 0) Hw::prefetch_near(counts.home_of(token));
}

// A CandidateFinder. Only with kBans does it apply the plan's late bans, so that the usual path
// does not carry their code.
template <class Hw, bool kBans = true>
class BlockFinder {
 public:
  static constexpr i32 kMostKept = Hw::kThreads;

  // With late edits it prefetches the history, which then arrives during the search.
  TD_FN BlockFinder(const RawRow& row, bool has_edits, bool edits_late)
      : row_(row), has_edits_(has_edits) {
    if (!edits_late) return;
    const History& history = Hw::shared().slot.state.history;
    prefetch_history<Hw>();
    if (history.length > 0) newest_ = history.tokens[history.length - 1];
  }

  template <class BoundFrom>
  TD_FN Candidates find(i32 count, BoundFrom bound_from) const {
    return BestTokenSearch<Hw>::find(row_, has_edits_, count, [&](float bound, float top) {
      prefetch_count<Hw>(newest_);
      return bound_from(bound, top);
    });
  }

  [[nodiscard]] TD_FN Candidates find_from(float bound) const {
    return find_again(row_, has_edits_, bound);
  }

  TD_FN static float edit(i32 count) {
    float most = -kLargest;
    TD_NO_UNROLL
    for (i32 base = 0; base < count; base += Hw::kThreads) {
      const ListedToken own = edited(own_token(base, count));
      if (own.id != kNoToken) TokenList<Hw>::set(base + Hw::thread(), own);
      most = greater(most, own.logit);
    }
    return from_sortable(BlockTeam<Hw>::max(sortable(most)));
  }

  TD_FN static i32 keep_from(float bound, i32 count) {
    if (Hw::thread() == 0) Hw::shared().route_state.clear();
    TD_NO_UNROLL
    for (i32 base = 0; base < count; base += Hw::kThreads) {
      const ListedToken own = own_token(base, count);
      Hw::barrier();
      if (own.logit >= bound) TokenList<Hw>::add(own);
    }
    Hw::barrier();
    return TokenList<Hw>::count();
  }

 private:
  // The threads' tokens, hashed into chains, each with a number that any thread can raise.
  struct Marks {
    u32 first[Hw::kThreads];  // a thread's number plus 1, or 0
    u32 next[Hw::kThreads];
    Token tokens[Hw::kThreads];
    u32 marks[Hw::kThreads];

    TD_FN static Marks& get() {
      static_assert(sizeof(Marks) <= sizeof(Key) * kListCapacity / 2);
      return *reinterpret_cast<Marks*>(Hw::shared().list);
    }

    TD_FN u32& chain_of(Token token) { return first[token & (Hw::kThreads - 1)]; }

    // With this thread's token, or kNoToken. The marks start at 0.
    TD_FN void start(Token token) {
      const i32 thread = Hw::thread();
      first[thread] = marks[thread] = 0;
      tokens[thread] = token;
      Hw::barrier();
      if (token != kNoToken)
        next[thread] = Hw::exchange(&chain_of(token), static_cast<u32>(thread) + 1);
      Hw::barrier();
    }

    TD_FN void raise(Token token, u32 mark) {
      for (u32 at = chain_of(token); at != 0; at = next[at - 1]) {
        if (tokens[at - 1] == token) Hw::fetch_max(&marks[at - 1], mark);
      }
    }

    [[nodiscard]] TD_FN u32 own() const { return marks[Hw::thread()]; }
  };

  TD_OUTLINE static Candidates find_again(RawRow row, bool has_edits, float bound) {
    TokenList<Hw>::restart();
    TokenList<Hw>::open_from(bound, group_of(row.n_vocab + kGroupSize - 1));
    return BestTokenSearch<Hw>::collect(row, has_edits, bound, TokenList<Hw>::kCapacity);
  }

  // This thread's token of the list, counting from `base`.
  TD_FN static ListedToken own_token(i32 base, i32 count) {
    const i32 index = base + Hw::thread();
    return index < count ? TokenList<Hw>::at(index) : ListedToken{kNoToken, -kInfinity};
  }

  TD_FN static ListedToken edited(ListedToken own) {
    Shared& shared = Hw::shared();
    const Program& program = shared.slot.program;
    prefetch_count<Hw>(own.id);
    if constexpr (kBans) {
      if (shared.slot.plan.late_bans > 0 && is_banned(own.id)) own.logit = -kInfinity;
    }
    TD_NO_UNROLL
    for (i32 i = shared.slot.plan.early_edits; i < program.edits_end; ++i) {
      program.stages[i].visit<CandidateEdits>(
          [&](const auto& stage) { own.logit = edit_of(stage, own.id).applied_to(own.logit); });
    }
    return own;
  }

  // The row that a ban sees: it marks the listed tokens, and passes over the others.
  struct BannedRow {
    BlockTeam<Hw> block;

    TD_FN BlockTeam<Hw>& team() { return block; }
    TD_FN static void edit(Token token, Edit /*ban*/) { Marks::get().raise(token, 1); }
  };

  TD_OUTLINE static bool is_banned(Token token) {
    Shared& shared = Hw::shared();
    const StepPlan& plan = shared.slot.plan;
    Marks::get().start(token);
    BannedRow row;
    for (i32 i = plan.edits_before_bans(); i < plan.early_edits; ++i) {
      shared.slot.program.stages[i].visit<CandidateBans>(
          [&](const auto& stage) { stage.apply(row, shared.step); });
    }
    Hw::barrier();
    return Marks::get().own() != 0;
  }

  template <class Stage>
  TD_FN static Edit edit_of(const Stage& stage, Token token) {
    BlockTeam<Hw> team;
    Edit edit;
    stage.with_edits(team, Hw::shared().step, [&](auto edit_for) {
      if (token != kNoToken) edit = edit_for(token);
    });
    return edit;
  }

  // DRY's own table is in global memory. This one holds only the candidates, in shared memory.
  TD_FN static Edit edit_of(const Dry& stage, Token token) {
    BlockTeam<Hw> team;
    Step& step = Hw::shared().step;
    Marks& longest = Marks::get();
    longest.start(token);

    // Lengths count from 1 here, since a repeat of none can be penalised.
    const Token* text = step.sequence.history.tokens;
    stage.each_repeat(team, step, text, step.breakers, [&](Token next, i32 length) {
      longest.raise(next, static_cast<u32>(length) + 1);
    });
    const auto reach = static_cast<i32>(team.max(longest.own())) - 1;
    if (reach < 0) return {};
    const i32 limit = stage.breaker_limit(team, step, text, step.breakers, reach);
    const i32 length = lesser(static_cast<i32>(longest.own()) - 1, limit);
    return stage.penalises(token, length, step.breakers) ? stage.edit_for(length) : Edit{};
  }

  RawRow row_;
  bool has_edits_;
  Token newest_ = kNoToken;
};

}  // namespace tokendraw::cuda
