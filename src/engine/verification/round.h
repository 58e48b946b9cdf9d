// One sequence's round of verification, for any back end. It names a row, the back end runs a step
// on that row without accepting, and `advance` decides what follows. Every thread of a team holds
// its own copy.
//
// Block verification is that of Sun et al. (arXiv 2403.10444). With w the chance that the draft is
// accepted up to a position, and r the residual there, the round may end at that position with
// chance r / (r + 1 - w). It ends at the last such position, with a token from the residual.
#pragma once

#include "engine/verification/trial.h"
#include "sequence/state.h"
#include "tokendraw/speculate.h"

namespace tokendraw {

// One sequence's draft. Token i and its parent are at i * stride, and so is its set, in sets.
struct DraftView {
  Verification mode = Verification::shared_noise;
  i32 size = 0;
  i32 set_size = 0;
  bool needs_conclusion = false;  // whether the last step must learn or describe its token
  i64 stride = 1;
  const Token* tokens = nullptr;
  const i32* parents = nullptr;
  const Candidate* sets = nullptr;
};

struct SeededCoins {
  TD_FN static bool passes(double chance, const Noise& noise) {
    return noise.coin(kVerdictCoin) < chance;
  }
};

template <class Coins = SeededCoins>
class Round {
 public:
  // The most steps that a round takes.
  TD_FN static i32 most_steps(Verification mode, i32 draft_length) {
    return draft_length + (mode == Verification::block && draft_length > 0 ? 2 : 1);
  }

  // A round that is over before it began.
  TD_FN explicit Round(Status status) { end(status); }

  // Steps leave their trials' findings in `finding`.
  template <class Team>
  TD_FN Round(Team& team, SequenceState& sequence, const DraftView& draft, Finding* finding)
      : draft_(draft), first_(sequence.history.length) {
    trial_.finding = finding;
    // Block verification draws with other noise, which would cancel a watermark. It also accepts
    // tokens on trial, which would settle them.
    if (sequence.watermark.is_on() || sequence.can_rewind())
      draft_.mode = Verification::shared_noise;
    reach_row(team, sequence);
  }

  [[nodiscard]] TD_FN bool is_over() const { return row_ < 0; }
  [[nodiscard]] TD_FN const Verdict& verdict() const { return verdict_; }

  // The next step: its row of logits, the new token that its outputs describe, and its trial.
  [[nodiscard]] TD_FN i32 row() const { return row_; }
  [[nodiscard]] TD_FN i32 output() const { return trial_.depth; }
  [[nodiscard]] TD_FN const Trial* trial() const { return is_block() ? &trial_ : nullptr; }

  template <class Team>
  TD_FN void advance(Team& team, SequenceState& sequence, Draw draw) {
    if (!is_block()) return after_draw(team, sequence, draw);
    const Finding finding = *trial_.finding;
    if (trial_.kind == Trial::Kind::weigh) return after_weighing(team, sequence, draw, finding);
    if (finding.kind == Finding::Kind::spoilt && draft_.needs_conclusion) {
      return ask(team, Trial::Kind::take, draw.token);
    }
    if (draw.status == Status::ok) accept(team, sequence, draw.token);
    end(draw.status, draw.token);
  }

 private:
  [[nodiscard]] TD_FN bool is_block() const { return draft_.mode == Verification::block; }
  [[nodiscard]] TD_FN Token token_at(i32 i) const { return draft_.tokens[i * draft_.stride]; }

  template <class Team>
  TD_FN static void accept(Team& team, SequenceState& sequence, Token token) {
    once(team, [&] { sequence.accept(token); });
  }

  TD_FN void end(Status status, Token token = kNoToken) {
    verdict_ = {status, token, trial_.depth, row_ - 1};
    row_ = -1;
  }

  template <class Team>
  TD_FN void after_draw(Team& team, SequenceState& sequence, Draw draw) {
    if (draw.status != Status::ok) {
      sequence.rewind(team, draw);
      return end(draw.status, draw.token);
    }
    accept(team, sequence, draw.token);
    const i32 last = draft_.parents != nullptr ? draft_.size : lesser(row_ + 1, draft_.size);
    for (i32 i = row_; i < last; ++i) {
      const bool follows =
          draft_.parents == nullptr || draft_.parents[i * draft_.stride] == row_ - 1;
      if (!follows || token_at(i) != draw.token) continue;
      row_ = i + 1;
      ++trial_.depth;
      return reach_row(team, sequence);
    }
    end(Status::ok, draw.token);
  }

  template <class Team>
  TD_FN void reach_row(Team& team, SequenceState& sequence) {
    if (sequence.history.length == sequence.capacity || sequence.is_lost) {
      return fail(team, sequence, Status::history_full);
    }
    if (!is_block()) return;
    if (row_ < draft_.size) return ask(team, Trial::Kind::weigh, token_at(row_));
    // Past the draft the residual is the whole row, so r is w.
    if (may_end(sequence, trial_.weight)) return ask(team, Trial::Kind::residual, kNoToken);
    fall_back(team, sequence);
  }

  // A row that fails counts only where the text would have come to it.
  template <class Team>
  TD_FN void fail(Team& team, SequenceState& sequence, Status status) {
    if (!is_block() || may_end(sequence, trial_.weight)) return end(status);
    fall_back(team, sequence);
  }

  template <class Team>
  TD_FN void after_weighing(Team& team, SequenceState& sequence, Draw draw, Finding finding) {
    if (finding.kind == Finding::Kind::none) return fail(team, sequence, draw.status);
    if (finding.kind == Finding::Kind::bad_draft) {
      go_back(team, sequence, 0);
      return end(Status::bad_draft);
    }
    const double weight = trial_.weight;
    if (finding.residual > 0 &&
        may_end(sequence, finding.residual / (finding.residual + (1 - weight)))) {
      ending_ = row_;
      ending_weight_ = weight;
    }
    trial_.weight = lesser(weight * finding.ratio, 1.0);
    if (trial_.weight == 0) return fall_back(team, sequence);
    accept(team, sequence, draw.token);
    trial_.depth = ++row_;
    reach_row(team, sequence);
  }

  [[nodiscard]] TD_FN bool may_end(const SequenceState& sequence, double chance) const {
    return Coins::passes(chance, trial_.noise_for(sequence.noise(), Purpose::verdict));
  }

  template <class Team>
  TD_FN void fall_back(Team& team, SequenceState& sequence) {
    go_back(team, sequence, ending_);
    trial_.weight = ending_weight_;
    ask(team, Trial::Kind::residual, token_at(row_));
  }

  template <class Team>
  TD_FN void go_back(Team& team, SequenceState& sequence, i32 row) {
    if (row < row_) sequence.roll_back_to(team, first_ + row);
    trial_.depth = row_ = row;
  }

  template <class Team>
  TD_FN void ask(Team& team, Trial::Kind kind, Token token) {
    const bool has_set = draft_.sets != nullptr && row_ < draft_.size;
    trial_.kind = kind;
    trial_.token = token;
    trial_.set = has_set ? draft_.sets + row_ * draft_.stride * draft_.set_size : nullptr;
    trial_.set_size = draft_.set_size;
    once(team, [&] { *trial_.finding = {}; });
  }

  DraftView draft_;
  i32 first_ = 0;  // the history's length when the round began
  i32 row_ = 0;
  Trial trial_;
  i32 ending_ = 0;  // the last row at which the round may end
  double ending_weight_ = 1;
  Verdict verdict_;
};

}  // namespace tokendraw
