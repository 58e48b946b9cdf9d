#pragma once

#include "numeric/scale.h"
#include "stages/stage.h"

namespace tokendraw {

// Raises the cumulative distribution, taken in order of token id, to a power.
//
// Its sums need more range than integer masses have, so they are doubles. Every back end adds them
// in the same order: along each of at most kMostSpans spans of the row, and then over the spans.
struct Skew {
  static constexpr Traits kTraits{"skew", Effect::reshape};
  static constexpr i32 kMostSpans = kSpareTail / 2 - 1;
  static constexpr double kLeastLog2Weight = -1000;

  double log2_power;
  double power;

  static StageSpec describe() {
    return {.after = {"smoothing", "xtc", "xtc", "xtc", "xtc"},
            .section = "shaping",
            .settings = {{.name = "skew",
                          .place = 0.0F,
                          .help = "With `c` the sum of `p` over a token and those of lower id, `p` "
                                  "becomes `c^a - (c - p)^a`, where `a = exp(skew)`",
                          .range = {-5, 5},
                          .turns_on = true,
                          .spoils_greedy = true}}};
  }

  static std::optional<Skew> make(Builder& builder) {
    const double log2_power = builder.get<float>("skew") * kLog2E;
    if (log2_power == 0) return {};
    builder.needs_spare = true;
    return Skew{log2_power, exp2_f64(log2_power)};
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    auto& team = row.team();
    const i32 n_groups = ceil_div(step.n_vocab, kGroupSize);
    const i32 groups_per_span = ceil_div(n_groups, kMostSpans);
    const i32 n_spans = ceil_div(n_groups, groups_per_span);
    auto* logits = reinterpret_cast<float*>(step.spare);
    auto* sums = reinterpret_cast<double*>(logits + i64{n_groups} * kGroupSize);

    // The logits are written out as they are, since dividing them in f32 would round them.
    const Scale scale = row;
    team.each(n_groups * kGroupSize, [=](i32 i) { logits[i] = -kInfinity; });
    if (scale.temperature().value() != 1) row.replace([](Token, float logit) { return logit; });
    team.sync();
    row.write_into(logits);
    team.sync();

    // Calls body(id, log2 of its weight) for a span's survivors, in order.
    const auto each_in = [=](i32 span, auto body) {
      const i32 end = lesser((span + 1) * groups_per_span, n_groups) * kGroupSize;
      for (Token first = span * groups_per_span * kGroupSize; first < end; first += kGroupSize) {
        i32 n_live = 0;
        for (i32 i = 0; i < kGroupSize; ++i) n_live += logits[first + i] > -kInfinity ? 1 : 0;
        for (Token id = first; n_live > 0 && id < first + kGroupSize; ++id) {
          const double gap = logits[id] == scale.top() ? 0 : double{logits[id]} - scale.top();
          const double log2_weight = gap * scale.temperature().inverse() * kLog2E;
          if (log2_weight >= kLeastLog2Weight) {
            body(id, log2_weight);
          } else {
            logits[id] = -kInfinity;
          }
        }
      }
    };
    team.each(n_spans, [=](i32 span) {
      double sum = 0;
      each_in(span, [&](Token, double log2_weight) { sum += exp2_f64(log2_weight); });
      sums[span + 1] = sum;
    });
    once(team, [=] {
      sums[0] = 0;
      for (i32 span = 0; span < n_spans; ++span) sums[span + 1] += sums[span];
    });
    team.each(n_spans, [=, self = *this, total = sums[n_spans]](i32 span) {
      double before = sums[span];
      each_in(span, [&](Token id, double log2_weight) {
        const double weight = exp2_f64(log2_weight);
        logits[id] = self.log_probability(before, weight, log2_weight, total);
        before += weight;
      });
    });
    team.sync();
    row.replace([logits](Token id, float) { return logits[id]; });
  }

  // ln(c^a - b^a) for the shares b before a token and c up to it, as a ln c + ln(1 - (b / c)^a).
  [[nodiscard]] TD_FN float log_probability(double before, double weight, double log2_weight,
                                            double total) const {
    const double upto = before + weight;
    const double log2_upto = log2_f64(upto);
    const double own = weight / upto;
    double log2_rest = 0;
    if (own < 1e-6) {
      // The subtraction would cancel, so this takes two terms of the series in `own`.
      log2_rest = log2_power + log2_weight - log2_upto + (1 - power) * own / 2 * kLog2E;
    } else if (before > 0) {
      log2_rest = log2_f64(1 - exp2_f64(power * log2_f64(before / upto)));
    }
    return static_cast<float>((power * (log2_upto - log2_f64(total)) + log2_rest) * kLn2);
  }
};

}  // namespace tokendraw
