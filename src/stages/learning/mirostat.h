#pragma once

#include "stages/reductions.h"
#include "stages/stage.h"

namespace tokendraw {

// Both versions steer mu, a surprise in bits, so that the drawn tokens' surprise averages tau.
struct Mirostat {
  float tau;
  float eta;

  template <class Version>
  static std::optional<Version> make_version(Builder& builder, i32 version) {
    if (builder.settings.mirostat != version) return {};
    builder.first_feedback.value = saturate(2.0 * builder.settings.mirostat_tau);
    return Version{{builder.settings.mirostat_tau, builder.settings.mirostat_eta}};
  }

  template <class Row>
  TD_FN Feedback learn(Row& row, Step& step, Key drawn) const {
    const double surprise = log2_f64(total_weight(row)) - row.weigher().exponent(logit_of(drawn));
    return {saturate(step.sequence.feedback.value - eta * (surprise - tau))};
  }
};

// Fits a Zipf law to the best 100 tokens, and keeps as many as make the surprise mu.
struct Mirostat1 : Mirostat {
  static constexpr Traits kTraits{"mirostat_1", Effect::prefix_cut, Traits::kLearns};
  static constexpr i32 kFitted = 100;

  static StageSpec describe() {
    return {
        .aliases = {"mirostat"},
        .position = Position::last,
        .section = "learning",
        .settings = {{.name = "mirostat",
                      .place = &Settings::mirostat,
                      .help = "The version of mirostat. 2 keeps `-log2 p <= mu`. 1 fits Zipf's law "
                              "to the best 100, and keeps as many as make the surprise `mu`",
                      .range = {0, 2},
                      .aliases = {"mirostat_mode"},
                      .turns_on = true},
                     {.name = "mirostat_tau",
                      .place = &Settings::mirostat_tau,
                      .help = "The surprise to aim for, in bits. `mu` starts at `2 * tau`",
                      .range = kNotNegative},
                     {.name = "mirostat_eta",
                      .place = &Settings::mirostat_eta,
                      .help =
                          "Mirostat's learning rate: after a token, `mu -= eta * (-log2 p - tau)`",
                      .range = kNotNegative}},
        .requirement = "mirostat is 0"};
  }

  static std::optional<Mirostat1> make(Builder& builder) {
    return make_version<Mirostat1>(builder, 1);
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    const double slope = zipf_exponent(row);
    const double excess = slope - 1;
    const double log2_n = log2_f64(greater(step.n_vocab, 2));
    const double ratio =
        fabs(excess) < 1e-9 ? 1 / (log2_n * kLn2) : excess / (1 - exp2_f64(-excess * log2_n));
    const double log2_k = (log2_f64(ratio) + step.sequence.feedback.value) / greater(slope, 1e-30);
    row.keep_first(static_cast<i32>(clamped(exp2_f64(log2_k), 1.0, double{kMaxVocabulary})));
  }

  template <class Row>
  TD_FN static double zipf_exponent(Row& row) {
    constexpr double kSteepest = 1024;  // a term that is larger leaves one token all the same
    const auto [keys, size] = row.best(kFitted);
    if (size == 1) return 1;
    const auto run = [](i32 i) { return log2_f64((i + 2.0) / (i + 1)) * kLn2; };
    const Mass rises = sum_over(
        row.team(), size - 1, [=, keys = keys, inverse = row.temperature().inverse()](i32 i) {
          const float high = logit_of(keys[i]);
          const float low = logit_of(keys[i + 1]);
          return to_mass(
              lesser(high == low ? 0 : run(i) * (double{high} - low) * inverse, double{kSteepest}));
        });
    const Mass runs =
        sum_over(row.team(), size - 1, [=](i32 i) { return to_mass(run(i) * run(i)); });
    return to_real(rises) / to_real(runs);
  }
};

// Keeps the tokens whose surprise is at most mu.
struct Mirostat2 : Mirostat {
  static constexpr Traits kTraits{"mirostat_2", Effect::prefix_cut, Traits::kLearns};

  static StageSpec describe() {
    return {.position = Position::last,
            .section = "learning",
            .also_reads = {"mirostat", "mirostat_tau", "mirostat_eta"}};
  }

  static std::optional<Mirostat2> make(Builder& builder) {
    return make_version<Mirostat2>(builder, 2);
  }

  template <class Row>
  TD_FN void apply(Row& row, Step& step) const {
    keep_weights_by_total(
        row, 1, [mu = step.sequence.feedback.value](double total) { return log2_f64(total) - mu; });
  }
};

}  // namespace tokendraw
