// A target's distribution beside a drafter's set. The work is in the size of the set, and the sums
// are integers, so every back end gets the same ones.
#pragma once

#include "engine/verification/trial.h"
#include "numeric/team.h"

namespace tokendraw {

// Survivors is a function from a token to its logit, or to -inf where it did not survive.
template <class Survivors>
class Overlap {
 public:
  // `total` is the survivors' mass.
  template <class Team>
  TD_FN Overlap(Team& team, const Trial& trial, i32 n_vocab, Survivors survivors, Weigher weigher,
                Mass total)
      : set_(trial.set),
        token_(trial.token),
        weight_(trial.weight),
        survivors_(survivors),
        weigher_(weigher),
        total_(total) {
    size_ = static_cast<i32>(max_over(team, set_ != nullptr ? trial.set_size : 1, [&](i32 i) {
      return entry(i).id != kNoToken ? static_cast<u32>(i) + 1 : 0;
    }));
    const u32 faults = max_over(team, size_, [&](i32 i) -> u32 {
      const Candidate given = entry(i);
      const bool fits = given.id >= 0 && given.id < n_vocab;
      return given.id == kNoToken || (fits && given.probability >= 0 && given.probability <= 1) ? 0
                                                                                                : 1;
    });
    if (faults != 0) return;
    set_mass_ = sum_over(team, size_, [&](i32 i) { return offered(i); });
    token_mass_ =
        sum_over(team, size_, [&](i32 i) { return entry(i).id == token_ ? offered(i) : 0; });
    if (!is_sound()) return;

    struct Sums {
      Mass covered = 0;
      Mass excess = 0;
    };
    const Sums own = team.fold(size_, Sums{}, [&](Sums& sums, i32 i) {
      const Mass mass = mass_of(entry(i).id);
      sums.covered += mass;
      sums.excess += excess(i, mass);
    });
    inside_ = team.sum(own.excess);
    outside_ = to_mass(weight_ * share(total_ - lesser(team.sum(own.covered), total_)));
  }

  // Whether the set is a distribution that could have given the token.
  [[nodiscard]] TD_FN bool is_sound() const {
    return token_mass_ > 0 && fabs(to_real(set_mass_) - 1) < kTolerance;
  }

  [[nodiscard]] TD_FN i32 size() const { return size_; }
  [[nodiscard]] TD_FN Token id(i32 i) const { return entry(i).id; }

  // The residual, max(weight * target - drafter, 0): on one entry, on all, and on other tokens.
  [[nodiscard]] TD_FN Mass excess(i32 i) const { return excess(i, mass_of(id(i))); }
  [[nodiscard]] TD_FN Mass inside() const { return inside_; }
  [[nodiscard]] TD_FN Mass outside() const { return outside_; }

  [[nodiscard]] TD_FN Finding finding() const {
    if (!is_sound()) return {Finding::Kind::bad_draft};
    return {Finding::Kind::sound, to_real(inside_ + outside_),
            share(mass_of(token_)) * to_real(set_mass_) / to_real(token_mass_)};
  }

 private:
  static constexpr double kTolerance = 1e-3;

  [[nodiscard]] TD_FN Candidate entry(i32 i) const {
    return set_ != nullptr ? set_[i] : Candidate{token_, 0, 1, 0};
  }

  [[nodiscard]] TD_FN Mass offered(i32 i) const {
    return id(i) != kNoToken ? to_mass(entry(i).probability) : 0;
  }

  [[nodiscard]] TD_FN Mass mass_of(Token token) const {
    return token != kNoToken ? weigher_.mass(survivors_(token)) : 0;
  }

  [[nodiscard]] TD_FN double share(Mass mass) const { return to_real(mass) / to_real(total_); }

  [[nodiscard]] TD_FN Mass excess(i32 i, Mass mass) const {
    return to_mass(greater(weight_ * share(mass) - to_real(offered(i)) / to_real(set_mass_), 0.0));
  }

  const Candidate* set_;
  Token token_;
  double weight_;
  Survivors survivors_;
  Weigher weigher_;
  Mass total_;
  i32 size_ = 0;  // without trailing padding
  Mass set_mass_ = 0;
  Mass token_mass_ = 0;
  Mass inside_ = 0;
  Mass outside_ = 0;
};

}  // namespace tokendraw
