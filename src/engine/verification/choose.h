// Runs a trial on a row that the stages have finished with.
#pragma once

#include "engine/short_list.h"
#include "engine/verification/overlap.h"
#include "engine/wide_row.h"

namespace tokendraw {

struct ListedSurvivors {
  BestTokens list;

  TD_FN float operator()(Token id) const {
    for (i32 i = 0; i < list.size; ++i) {
      if (id_of(list.keys[i]) == id) return logit_of(list.keys[i]);
    }
    return -kInfinity;
  }
};

struct WideSurvivors {
  Key floor;
  const Source* source;

  TD_FN float operator()(Token id) const {
    const float logit = source->logit(id);
    return admits(floor, logit, id) ? logit : -kInfinity;
  }
};

template <class Team>
TD_FN ListedSurvivors survivors_of(ShortList<Team>& row) {
  return {row.best(kShortLimit)};
}

template <class Passes>
TD_FN WideSurvivors survivors_of(WideRow<Passes>& row) {
  return {row.key_at(kMaxVocabulary + 1), &row.passes().source()};
}

// Removes the set's tokens. Another survivor exists.
template <class Team, class Set>
TD_FN void remove_set(ShortList<Team>& row, const Set& set) {
  row.rewrite(kAnyLive, [&](Token id, float logit) {
    for (i32 i = 0; i < set.size(); ++i) {
      if (set.id(i) == id) return -kInfinity;
    }
    return logit;
  });
}

// Bans keep the ranking, so the floor and the temperature stand and no other logit is rewritten.
template <class Passes, class Set>
TD_FN void remove_set(WideRow<Passes>& row, const Set& set) {
  row.team().sync();
  row.passes().start_edits();
  row.edit_each(set.size(), [&](i32 i) { return TokenEdit{set.id(i), Edit::ban()}; });
  row.check();
}

// Readies the row for a proposal, whose set `conclude` then writes over the padding.
template <class Row>
TD_FN void narrow_to_set(Row& row, Candidate* set, i32 set_size) {
  row.keep_first(set_size);
  row.team().each(set_size, [=](i32 i) { set[i] = padding(); });
  row.team().sync();
}

// In place of a key: the trial's token did not survive, or the row is ready to be drawn from.
inline constexpr Key kNotKept = 0;
inline constexpr Key kDrawIt = 1;

template <class Row>
TD_FN Key judge(Row& row, const Step& step, const Trial& trial) {
  using Kind = Trial::Kind;
  auto& team = row.team();
  const auto report = [&](const Finding& finding) {
    once(team, [&] { *trial.finding = finding; });
  };
  if (trial.token == kNoToken && trial.kind == Kind::residual) return kDrawIt;

  const auto survivors = survivors_of(row);
  const auto key_of = [&](Token id) {
    const float logit = survivors(id);
    return logit > -kInfinity ? make_key(logit, id) : Key{kNotKept};
  };
  if (trial.kind == Kind::take) return key_of(trial.token);

  const Mass total = row.reduce(MassReduction{row.weigher()}).mass;
  const Overlap overlap(team, trial, step.n_vocab, survivors, row.weigher(), total);
  if (trial.kind == Kind::weigh) {
    report(overlap.finding());
    return overlap.is_sound() ? key_of(trial.token) : Key{kNotKept};
  }

  // Rounding alone can reject a draft from the target's own distribution, and leave no residual.
  const Mass residual = overlap.inside() + overlap.outside();
  if (residual == 0) return kDrawIt;
  const double coin = trial.noise_for(step.noise, Purpose::residual).coin(kVerdictCoin);
  const auto below = static_cast<Mass>(static_cast<i64>(coin / kMassUnit * to_real(residual)));
  const Mass point = lesser(below + 1, residual);
  if (point <= overlap.inside()) {
    const auto excess = [&](i32 i) { return overlap.excess(i); };
    return key_of(overlap.id(first_reaching(team, overlap.size(), point, excess).index));
  }
  report({Finding::Kind::spoilt});
  remove_set(row, overlap);
  return kDrawIt;
}

// The key of the token that the trial ends on, or kNotKept. `set` is the task's `kept`.
template <class Row>
TD_FN Key choose(Row& row, const Step& step, const Trial& trial, Candidate* set, i32 set_size) {
  const bool proposes = trial.kind == Trial::Kind::propose;
  if (proposes) narrow_to_set(row, set, set_size);
  const Key key = proposes ? Key{kDrawIt} : judge(row, step, trial);
  if (key != kDrawIt) return key;
  return row.draw(trial.noise_for(step.noise, proposes ? Purpose::proposal : Purpose::residual));
}

}  // namespace tokendraw
