#include <algorithm>

#include "support/random_case.h"
#include "tokendraw/schema.h"

namespace tokendraw::test {
namespace {

class SettingsMaker {
 public:
  SettingsMaker(Random& random, int n_vocab, int alphabet)
      : random_(random), n_vocab_(n_vocab), alphabet_(alphabet) {}

  Settings make() {
    s_.dialect = kDialects[random_.below(std::size(kDialects))];
    s_.seed = random_.bits();
    if (random_.chance(0.3)) s_.min_keep = random_.pick({1, 2, 3, 8, 100, 5000, 1 << 30});
    if (random_.chance(0.3)) shuffle_stages();
    add_bans();
    add_places();
    add_edits();
    add_common_cuts();
    add_other_cuts();
    add_shaping();
    add_the_rest();
    return s_;
  }

 private:
  // Most requests have few stages, so that many tokens reach each of them.
  bool on(double weight = 1) { return random_.chance(weight * density_); }
  float fraction() { return random_.chance(0.3) ? random_.pick({0.F, .25F, .5F}) : real(0, 1); }
  float real(double low, double high) { return random_.real(low, high); }
  float small() { return static_cast<float>(random_.log_uniform(1e-7, 0.9)); }
  int window() { return random_.pick({-1, -1, 0, 1, 2, 17, 64}); }
  std::vector<Token> tokens(int most) {
    return random_.tokens(random_.between(1, most), alphabet_);
  }

  void shuffle_stages() {
    const std::span middle = default_order(Dialect::llama_cpp);
    auto& stages = s_.samplers.emplace(middle.begin(), middle.end());
    stages.push_back(stages[random_.below(stages.size())]);  // llama.cpp allows a stage twice
    stages.push_back(Stage::adaptive_p);
    random_.shuffle(stages);
  }

  void add_bans() {
    if (on(0.5)) {
      s_.allowed_token_ids =
          random_.chance(0.3) ? tokens(3) : random_.tokens(random_.between(1, n_vocab_), n_vocab_);
    }
    for (int i = on() ? 3 : 0; i > 0; --i) s_.bad_words_ids.push_back(tokens(3));
    if (on()) {
      s_.no_repeat_ngram_size = random_.between(1, 4);
      s_.no_repeat_ngram_window = window();
      if (random_.chance(0.5)) s_.no_repeat_ngram_exempt_tokens = tokens(2);
    }
    if (on()) {
      s_.stop_token_ids = tokens(4);
      s_.min_tokens = random_.pick({0, 1, 3, 20, 1000});
      s_.set("min_length", random_.pick({0, 2, 20, 1000}));
      s_.ignore_eos = random_.chance(0.2);
    }
    if (on(0.5)) {
      s_.thinking_budget = random_.pick({0, 1, 2, 10});
      s_.thinking_end_tokens = tokens(3);
      if (random_.chance(0.7)) s_.thinking_start_tokens = tokens(2);
    }
  }

  void add_places() {
    if (on()) {
      std::vector<SequenceBias> biases(random_.between(1, 12));
      for (SequenceBias& entry : biases)
        entry = {tokens(3), random_.chance(0.1) ? random_.pick({-kInf, 3e38F, kInf}) : real(-8, 8)};
      s_.others["sequence_bias"] = biases;
    }
    for (const char* name :
         {"begin_suppress_tokens", "forced_bos_token_id", "forced_eos_token_id"}) {
      if (on()) s_.others[name] = tokens(2);
    }
    if (on(0.5)) {
      std::vector<ForcedToken> forced(random_.between(1, 8));
      for (ForcedToken& entry : forced) entry = {random_.between(0, 12), tokens(1)[0]};
      s_.others["forced_decoder_ids"] = forced;
    }
  }

  void add_edits() {
    const int biases = on(2) ? random_.pick({1, 4, 30, n_vocab_ / 16}) : 0;
    for (int i = 0; i < biases; ++i) {
      const Token token = random_.below(random_.chance(0.3) ? alphabet_ : n_vocab_);
      const bool extreme = random_.chance(0.5 / biases);
      s_.logit_bias.push_back(
          {token, extreme ? random_.pick({-kInf, -kInf, -3e38F, 3e38F, kInf}) : real(-8, 8)});
    }
    if (on(2)) {
      s_.repeat_penalty = random_.pick({1.F, 1.1F, 1.1F, 2.F, 0.7F, 1e-38F, 1e38F});
      s_.frequency_penalty = random_.pick({0.F, 0.F, 0.1F, 0.1F, -0.3F, 1e38F});
      s_.presence_penalty = random_.pick({0.F, 0.6F, -1.F});
      if (random_.chance(0.7)) s_.repeat_last_n = window();
      if (random_.chance(0.3)) s_.penalize_prompt = random_.chance(0.5);
      if (random_.chance(0.3)) s_.others["penalty_exempt_tokens"] = tokens(5);
      if (random_.chance(0.2)) {
        s_.set("repeat_slope", fraction());
      } else if (random_.chance(0.25)) {
        s_.set("repeat_decay", random_.pick({1, 2, 10, 300}));
      }
    }
    if (on(2)) {
      s_.dry_multiplier = random_.pick({0.8F, 0.8F, 3.F, -0.01F});
      s_.dry_base = random_.pick({1.75F, 1.75F, 1.F, 1.01F, 2.F, 0.5F});
      s_.dry_allowed_length = random_.between(0, 4);
      s_.dry_penalty_last_n = window();
      s_.dry_rule = random_.pick({DryRule::llama_cpp, DryRule::mlxcel});
      s_.dry_penalize_prompt = random_.chance(0.8);
      for (int i = random_.below(3); i > 0; --i) s_.dry_breaker_ids.push_back(tokens(3));
    }
  }

  void add_common_cuts() {
    if (on(2)) s_.top_k = static_cast<int>(random_.log_uniform(1, n_vocab_ * 1.5 + 1));
    if (on(2)) s_.top_p = random_.pick({fraction(), 0.9F, 0.95F, 0.999F});
    if (on(2)) s_.min_p = random_.pick({fraction(), small(), 0.05F, 1.F});
  }

  void add_other_cuts() {
    if (on()) s_.typical_p = fraction();
    if (on()) s_.top_n_sigma = real(0.1, 5);
    if (on(0.5)) s_.top_a = fraction();
    if (on(0.5)) s_.tfs_z = random_.pick({fraction(), 0.95F});
    if (on(0.5)) s_.epsilon_cutoff = small();
    if (on(0.5)) s_.eta_cutoff = small();
    if (on(0.5)) s_.top_h = fraction();
    if (on(0.5)) s_.p_less = true;
    if (on()) {
      s_.xtc_probability = random_.pick({1.F, 1.F, 0.5F});
      s_.xtc_threshold = random_.pick({small(), small(), 0.1F, 0.5F, 0.6F, 0.F});
      if (random_.chance(0.4)) s_.xtc_protected_tokens = tokens(5);
    }
  }

  void add_shaping() {
    if (random_.chance(0.6)) s_.temperature = random_.log_uniform(0.2, 3);
    if (random_.chance(0.1)) s_.temperature = random_.pick({0.0, 0.0, -1.0, 1e-40, 1e-3, 1e4});
    // The error bound leaves out such a temperature on logits that are as tiny as it is.
    if (s_.temperature == 1e-40) s_.repeat_penalty = std::clamp(s_.repeat_penalty, 0.7F, 2.F);
    if (on(0.7)) {
      s_.dynatemp_range = real(0.05, 1);
      s_.dynatemp_exponent = random_.pick({1.F, 0.5F, 2.F});
    }
    if (on(0.7)) {
      s_.smoothing_factor = real(0.05, 2);
      s_.smoothing_curve = random_.pick({1.F, 1.F, 2.F, 3.F, 5.F});
    }
    if (on()) {
      s_.mirostat = random_.between(1, 2);
      s_.mirostat_tau = real(0.5, 9);
      s_.mirostat_eta = random_.pick({0.1F, 1.F});
    } else if (on(0.7)) {
      s_.adaptive_target = fraction();
      s_.adaptive_decay = random_.pick({0.F, 0.5F, 0.9F});
    }
  }

  // The functions above choose awkward values for the stages that have an enumerator. Any newer one
  // gets its numbers from their ranges.
  void add_the_rest() {
    for (const SettingInfo& info : setting_infos()) {
      if (info.stages.empty() || info.stages[0] <= Stage::adaptive_p ||
          !on(info.turns_on ? 0.7 : 5))
        continue;
      const double value = real(std::max(info.range.low, -8.0), std::min(info.range.high, 8.0));
      if (std::holds_alternative<float>(info.default_value)) s_.set(info.name, value);
      if (std::holds_alternative<std::int32_t>(info.default_value))
        s_.set(info.name, std::round(value));
      if (std::holds_alternative<bool>(info.default_value)) s_.set(info.name, random_.below(2));
    }
  }

  Random& random_;
  int n_vocab_;
  int alphabet_;
  double density_ = random_.pick({0.04, 0.1, 0.1, 0.25});
  Settings s_;
};

}  // namespace

Settings random_settings(Random& random, std::int32_t n_vocab, std::int32_t alphabet) {
  return SettingsMaker(random, n_vocab, alphabet).make();
}

}  // namespace tokendraw::test
