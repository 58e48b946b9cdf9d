// Finds the tokens of a screened row that need their exact logit.
//
// The row holds an exact logit for some tokens and an upper bound for the others. Edits keep the
// order of a token's possible logits, so they keep that true. The search runs the cuts and the race
// on the exact tokens alone, and lists the others that could change the outcome. Once there are
// none, an ordinary step on the row gives what the dense logits would. docs/head.md has the proof.
#pragma once

#include "engine/step.h"
#include "plan/screen_plan.h"

namespace tokendraw {

TD_FN ScreenPlan plan_screen(const Program& program, const Task& task) {
  if (task.logprobs == LogProbs::raw) return {};
  return plan_screen(program, task.first_stage, task.last_stage,
                     task.wants_final_outputs() || task.trial != nullptr);
}

// One step's search. Between its rounds the back end computes the wanted logits, writes them into
// the row, and sets their bits.
struct Search {
  // A drafter takes the exact logits of this many tokens, and the estimates of the others.
  static constexpr i32 kDraftProbes = 256;

  u64* exact = nullptr;     // a word for each group
  Token* wanted = nullptr;  // room for the vocabulary
  bool is_draft = false;
  bool must_finish = false;  // this round is the last, so it lists all that could be needed

  i32 n_wanted = 0;
  bool is_over = false;  // after the wanted logits are in
  i32 round = 0;
  Key least_listed = kAnyLive;   // enough exact tokens reach it to fill the list
  float exact_from = kInfinity;  // every token from this logit up is exact
  float drop = 0;                // how far below that the last failed proof went on

  [[nodiscard]] TD_FN bool is_exact(Token id) const {
    return ((exact[group_of(id)] >> index_in_group(id)) & 1) != 0;
  }
};

// Every thread of the team holds its own copy.
template <RowPasses Passes>
class SearchRound {
 public:
  TD_FN SearchRound(const Passes& passes, Step& step, const Program& program,
                    const ScreenPlan& plan, const Search& search)
      : row_(passes), step_(step), program_(program), plan_(plan), search_(search) {}

  // Returns the search after this round.
  TD_FN Search run(i32 first_stage) {
    for (i32 i = first_stage; i < plan_.edits_end; ++i) apply_edit(program_.stages[i], row_, step_);
    // A row that fails does so for its exact logits, or for bans.
    const bool is_sound = row_.check() == Status::ok;
    search_.n_wanted = 0;
    search_.is_over = !is_sound || (search_.round == 0 ? probe() : narrow());
    ++search_.round;
    return search_;
  }

 private:
  static_assert(ScreenPlan::kMostListed <= kShortLimit);
  // Our exp2 may fall by a rounding error where the true one rises, so a mass that is summed from
  // bounds is trusted only to this share.
  static constexpr float kMassMargin = 0x1p-20F;

  // What the cuts and the race make of the exact tokens alone. More exact tokens can only raise the
  // two floors, and only move top_p's cut further down.
  struct Outcome {
    Key floor = kAnyLive;       // top_k and min_p keep nothing below it
    Key safe_floor = kAnyLive;  // no cut looks below it
    Key best = 0;
    Key last_kept = 0;
    bool top_p_binds = false;  // it removes a token that the floor admits, or may do so
    Key winner = 0;
    Temperature temperature;
  };

  // Each of the next three returns whether the search is over.

  TD_FN bool probe() {
    const i32 n_looked_at = plan_.n_listed < ScreenPlan::kMostListed ? plan_.n_listed : 0;
    const i32 least = search_.is_draft ? i32{Search::kDraftProbes} : 64;
    const BestTokens best = row_.best(clamped(2 * n_looked_at, least, i32{kShortLimit}));
    collect(
        [&](auto want) { row_.team().each(best.size, [&](i32 i) { want(id_of(best.keys[i])); }); });
    return search_.is_draft;
  }

  TD_FN bool narrow() {
    const i32 n_exact = list_exact();
    if (n_exact == 0) return finish_from(kAnyLive);
    const Outcome found = outcome_of(n_exact);
    const bool needs_survivors = plan_.need == ScreenPlan::Need::survivors;
    if (!plan_.has_cuts) {
      // The weights count from the best logit, so that has to be exact too.
      want_from(logit_of(found.best));
      rival_of(found);
      return true;
    }
    if (search_.must_finish || (needs_survivors && found.floor == found.safe_floor))
      return finish_from(found.safe_floor);

    // The edge parts the tokens that top_p keeps among the exact ones from one that it must remove.
    want_from(logit_of(needs_survivors ? found.floor : found.winner));
    Key edge = found.top_p_binds ? found.last_kept : 0;
    if (!needs_survivors) edge = rival_of(found);
    if (search_.n_wanted > 0) return false;
    if (edge == 0 || plan_.top_p < 0 || top_p_ends_by(edge)) return true;
    return widen(found);
  }

  // After a proof has failed for want of the total mass.
  TD_FN bool widen(const Outcome& found) {
    if (found.safe_floor != kAnyLive) return finish_from(found.safe_floor);
    const float first_drop = 3 / found.temperature.scale();
    while (search_.n_wanted == 0) {
      search_.drop = search_.drop > 0 ? search_.drop * 1.25F : first_drop;
      const float lower = search_.exact_from - search_.drop;
      if (search_.drop > 8 * first_drop || !(lower < search_.exact_from && lower > -kLargest))
        return finish_from(kAnyLive);
      want_from(lower);
    }
    return false;
  }

  TD_FN bool finish_from(Key floor) {
    want_from(logit_of(floor));
    return true;
  }

  // Calls find(want), where want(id) adds a token unless it is exact.
  template <class Find>
  TD_FN void collect(Find find) {
    auto& team = row_.team();
    u32* counter = row_.passes().counter();
    once(team, [&] { *counter = static_cast<u32>(search_.n_wanted); });
    find([&team, counter, search = search_](Token id) {
      if (!search.is_exact(id)) search.wanted[team.fetch_add(counter, 1)] = id;
    });
    team.sync();
    search_.n_wanted = static_cast<i32>(*counter);
    team.sync();
  }

  TD_FN void want_from(float logit) {
    search_.exact_from = lesser(search_.exact_from, logit);
    collect([&](auto want) {
      visit_from(row_.passes(), floor_at(search_.exact_from), [=](Token id, u32) { want(id); });
    });
  }

  // Sorts the best exact tokens into the passes' list, and returns how many they are.
  TD_FN i32 list_exact() {
    auto& team = row_.team();
    Key* list = row_.passes().list();
    u32* counter = row_.passes().counter();
    const Source& source = row_.passes().source();
    const u64* exact = search_.exact;
    for (;;) {
      once(team, [&] { *counter = 0; });
      team.each(source.n_groups(), [&, floor = search_.least_listed](i32 group) {
        for (u64 bits = exact[group]; bits != 0; bits &= bits - 1) {
          const Token id = group * kGroupSize + lowest_bit(bits);
          const Key key = make_key(source.logit(id), id);
          if (key < floor) continue;
          if (const u32 at = team.fetch_add(counter, 1); at < kListCapacity) list[at] = key;
        }
      });
      team.sync();
      const auto count = static_cast<i32>(*counter);
      team.sort(list, lesser(count, i32{kListCapacity}));
      if (count >= plan_.n_listed) search_.least_listed = list[plan_.n_listed - 1];
      if (count <= kListCapacity) return lesser(count, plan_.n_listed);
    }
  }

  TD_FN Outcome outcome_of(i32 n_exact) {
    Key* keys = row_.passes().list();
    ShortList list(row_.team(), Scale(logit_of(keys[0]), {}), keys, n_exact);
    const auto floor_of_best = [=](i32 count) {
      return count <= n_exact ? keys[greater(count, 1) - 1] : Key{kAnyLive};
    };
    Outcome found{.best = keys[0]};
    for (i32 i = plan_.edits_end; i < plan_.cuts_end; ++i) {
      program_.stages[i].template visit<UsualStages>([&](auto stage) {
        if constexpr (std::is_same_v<decltype(stage), TopK>) {
          found.floor = greater(found.floor, floor_of_best(stage.k));
        } else if constexpr (std::is_same_v<decltype(stage), MinP>) {
          const Key cut = floor_at(logit_reaching(list, stage.log2_p));
          found.floor = greater(found.floor, lesser(cut, floor_of_best(stage.min_keep)));
        } else if constexpr (std::is_same_v<decltype(stage), TopP>) {
          stage.p *= 1 - kMassMargin;
        }
        stage.apply(list, step_);
      });
      if (plan_.top_p < 0 || i < plan_.top_p) found.safe_floor = found.floor;
    }
    const i32 n_kept = list.best(kShortLimit).size;
    found.last_kept = keys[n_kept - 1];
    found.top_p_binds =
        n_kept == n_exact ? found.last_kept != found.floor : keys[n_kept] >= found.floor;
    found.temperature = list.temperature();
    if (plan_.need == ScreenPlan::Need::token) found.winner = list.draw(step_.noise);
    return found;
  }

  // Wants the tokens that could beat the winner, if the cuts let them run. Returns a floor that
  // admits the winner and none of those that rank after it, or 0 where there are none.
  TD_FN Key rival_of(const Outcome& found) {
    const Weigher weigher(row_.top(), found.temperature);
    const float logit = logit_of(found.winner);
    // Weights stop falling far below the top, so scores there cannot be compared.
    if (!(weigher.exponent(logit) > -60)) {
      search_.n_wanted = 0;
      want_from(logit_of(found.floor));
      return found.winner;
    }
    const float reach = step_.noise.token(id_of(found.winner)) / weigher.weight(logit) * 1.001F;
    Race<Passes> race(row_.passes(), step_.noise, weigher, found.floor);
    Key rival = 0;
    collect([&](auto want) {
      race.each_within(found.floor, reach, [&](Token id, u64 score) {
        if (score == 0 || score_of(score) > reach) return;
        const Key key = make_key(row_.passes().source().logit(id), id);
        if (key < found.winner) rival = greater(rival, key + 1);
        if (logit_of(key) < search_.exact_from) want(id);
      });
    });
    return row_.team().max(rival);
  }

  // Whether top_p surely keeps nothing below the edge: the exact tokens before it reach their share
  // even of the mass of the upper bounds.
  TD_FN bool top_p_ends_by(Key edge) {
    edge = greater(edge, floor_at(search_.exact_from));
    for (i32 i = plan_.edits_end; i < plan_.top_p; ++i) apply_cut(program_.stages[i], row_, step_);
    const MassReduction empty{row_.weigher()};
    const Mass total = row_.reduce(empty).mass;
    const Mass most = total + (total >> 20) + static_cast<Mass>(step_.n_vocab);
    static_assert(kMassMargin == 0x1p-20F);
    const Mass before = row_.passes().sweep(edge, empty).mass;
    const i32 n_before = row_.count_from(edge, [](Token) { return true; });
    bool ends = false;
    program_.stages[plan_.top_p].template visit<Only<TopP>>([&](const TopP& stage) {
      ends = n_before >= stage.min_keep && before >= mass_to_reach(stage.p, most);
    });
    return ends;
  }

  WideRow<Passes> row_;
  Step& step_;
  const Program& program_;
  ScreenPlan plan_;
  Search search_;
};

}  // namespace tokendraw
