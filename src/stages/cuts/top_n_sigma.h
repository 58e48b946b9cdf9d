#pragma once

#include "stages/reductions.h"
#include "stages/stage.h"

namespace tokendraw {

// Keeps the logits within n standard deviations of the largest.
struct TopNSigma {
  static constexpr Traits kTraits{"top_n_sigma", Effect::prefix_cut};
  float n;

  // How many tokens there are, and the lowest logit. Patterns of bits are quicker to compare: that
  // logit has the largest where any is negative, and otherwise the least.
  struct Extent {
    static constexpr u32 kTurn = 0x00800000;  // takes -inf, the largest pattern, round to 0

    u32 count = 0;
    u32 least = ~0U;
    u32 most_turned = 0;

    TD_FN void add(float logit) {
      count += logit > -kInfinity ? 1 : 0;
      least = lesser(least, bits_as<u32>(logit));
      most_turned = greater(most_turned, bits_as<u32>(logit) + kTurn);
    }

    template <class Team>
    TD_FN void join(Team& team) {
      count = static_cast<u32>(team.sum(count));
      least = ~static_cast<u32>(team.max(~least));
      most_turned = static_cast<u32>(team.max(most_turned));
    }

    [[nodiscard]] TD_FN float lowest() const {
      const u32 most = most_turned - kTurn;
      return bits_as<float>(most >> 31 != 0 ? most : least);
    }
  };

  // Sums distances from the top, and their squares, as whole units of about 2^-40 of the range, so
  // that order cannot matter even where a host masks with -3e38. Adding a rounder leaves the units
  // in a double's low bits. What else the sums gather, from it and from -inf, comes off at the end.
  class Spread {
   public:
    TD_FN Spread(float top, float lowest) : top_(top), lowest_(lowest) {
      constexpr u64 kExponent = u64{0x7FF} << 52;
      const double bound = 2 * bits_as<double>(bits_as<u64>(top_ - lowest) & kExponent);
      rounder_ = bound * 0x1p12;
      square_rounder_ = bound * rounder_;
    }

    TD_FN void add(float logit) {
      const double distance = top_ - greater(logit, lowest_);
      ++added_;
      distances_ += bits_as<u64>(distance + rounder_);
      squares_ += bits_as<u64>(distance * distance + square_rounder_);
    }

    template <class Team>
    TD_FN void join(Team& team) {
      added_ = static_cast<u32>(team.sum(added_));
      distances_ = team.sum(distances_);
      squares_ = team.sum(squares_);
    }

    [[nodiscard]] TD_FN double variance(u32 count) const {
      const auto mean_of = [=, absent = added_ - count](u64 sum, double rounder, double most) {
        sum -= count * bits_as<u64>(rounder) + absent * bits_as<u64>(most + rounder);
        return static_cast<double>(sum) * rounder * 0x1p-52 / count;
      };
      const double range = top_ - lowest_;
      const double mean = mean_of(distances_, rounder_, range);
      return greater(mean_of(squares_, square_rounder_, range * range) - mean * mean, 0.0);
    }

   private:
    double top_;
    float lowest_;
    u32 added_ = 0;
    double rounder_ = 0;
    double square_rounder_ = 0;
    u64 distances_ = 0;
    u64 squares_ = 0;
  };

  static StageSpec describe() {
    return {.letter = 's',
            .after = {"dry", "smoothing", "smoothing", "smoothing"},
            .section = "cuts",
            .settings = {{.name = "top_n_sigma",
                          .place = &Settings::top_n_sigma,
                          .help = "Keeps `l >= max l - n * sigma`, with the survivors' population "
                                  "standard deviation. 0 or less is off",
                          .aliases = {"nsigma"},
                          .turns_on = true}}};
  }

  static std::optional<TopNSigma> make(Builder& builder) {
    if (builder.settings.top_n_sigma <= 0) return {};
    return TopNSigma{builder.settings.top_n_sigma};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    if constexpr (Row::kEstimates) {
      if (row.top() < kInfinity && cuts_by_estimate(row, step.n_vocab)) return;
    }
    float edge = kInfinity;
    if (row.top() < kInfinity) {
      const Extent extent = row.reduce(Extent{});
      if (extent.lowest() == row.top()) return;
      const double variance = row.reduce(Spread(row.top(), extent.lowest())).variance(extent.count);
      edge = edge_for(row.top(), variance);
    }
    row.keep_from(edge, 1);
  }

 private:
  [[nodiscard]] TD_FN float edge_for(float top, double variance) const {
    return round_up(top - n * (1 + kSlack) * sqrt(variance));
  }

  // Rough sums give the edge an interval, which docs/exactness.md derives. Where no token lies in
  // that, any edge in it keeps the same.
  template <class Row>
  TD_FN bool cuts_by_estimate(Row& row, i32 n_vocab) const {
    const SpreadEstimate spread = row.reduce(SpreadEstimate{row.usual_logit()});
    const double mean = double{spread.sums[1]} / spread.sums[0];
    const double mean_square = double{spread.sums[2]} / spread.sums[0];
    const double variance = mean_square - mean * mean;
    const double error = mean_square * (0x1p-15 + n_vocab * 0x1p-36);
    if (!(mean_square > 1e-20 && variance > error)) return false;  // also where a sum overflowed
    const float high = edge_for(row.top(), variance - error);
    if (row.has_between(edge_for(row.top(), variance + error), high)) return false;
    row.keep_from(high, 1);
    return true;
  }
};

}  // namespace tokendraw
