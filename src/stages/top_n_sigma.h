#pragma once

#include "stages/stage.h"
#include "stages/tallies.h"

namespace tokendraw {

// Keeps the logits within n standard deviations of the largest.
struct TopNSigma {
  static constexpr Stage kStage = Stage::top_n_sigma;
  float n;

  struct Extent {
    u32 count = 0;
    u32 lowest = ~0U;

    TD_FN void add(float logit) {
      const u32 absent = logit > -kInfinity ? 0 : ~0U;
      count += absent + 1;
      lowest = lesser(lowest, ordered(logit) | absent);
    }

    template <class Team>
    TD_FN void join(Team& team) {
      count = static_cast<u32>(team.sum(count));
      lowest = ~static_cast<u32>(team.max(~lowest));
    }
  };

  // Sums distances from the top as shares of the whole range, so that they are integers even where
  // a host masks with -3e38.
  struct Spread {
    float top;
    double per_range;
    Mass distances = 0;
    Mass squares = 0;

    TD_FN void add(float logit) {
      const double distance = (double{top} - (logit > -kInfinity ? logit : top)) * per_range;
      distances += to_mass(distance);
      squares += to_mass(distance * distance);
    }

    template <class Team>
    TD_FN void join(Team& team) {
      distances = team.sum(distances);
      squares = team.sum(squares);
    }
  };

  static std::optional<TopNSigma> make(Builder& builder) {
    if (builder.settings.top_n_sigma <= 0) return {};
    return TopNSigma{builder.settings.top_n_sigma};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& /*step*/) const {
    float edge = kInfinity;
    if (row.top() < kInfinity) {
      const Extent extent = row.tally(Extent{});
      const double range = double{row.top()} - from_ordered(extent.lowest);
      if (range == 0) return;
      const Spread spread = row.tally(Spread{row.top(), 1 / range});
      const double mean = to_real(spread.distances) / extent.count;
      const double variance = greater(to_real(spread.squares) / extent.count - mean * mean, 0.0);
      edge = round_up(row.top() - n * (1 + kSlack) * range * sqrt(variance));
    }
    row.keep_from(edge, 1);
  }
};

}  // namespace tokendraw
