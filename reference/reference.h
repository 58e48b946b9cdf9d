// Each stage's definition, written plainly and in double precision. It takes the public value
// types from the library, and no code.
#pragma once

#include <span>
#include <vector>

#include "tokendraw/settings.h"

namespace tokendraw::reference {

using Tokens = std::vector<Token>;

struct Live {
  Token id;
  double logit;  // before the temperature
};

struct Survivors {
  std::vector<Live> ranked;
  double temperature = 1;

  // Every token above -inf. None is NaN.
  static Survivors of(std::span<const float> logits);
  void rank();

  [[nodiscard]] std::vector<double> logprobs() const;
  [[nodiscard]] std::vector<double> probabilities() const;
  [[nodiscard]] double entropy() const;
  // The f32 logit at the temperature. Where the top would overflow, it counts from the top.
  [[nodiscard]] float at_temperature(double logit) const;
};

// All that a sequence knows.
struct State {
  State(Settings given, int vocabulary_size, Tokens prompt, const Tokens& output);

  // The newest `last_n` tokens; -1 is all.
  [[nodiscard]] std::span<const Token> window(int last_n, bool with_prompt) const;

  Settings settings;
  int n_vocab;
  std::size_t prompt_size;
  Tokens history;

  double mu;            // mirostat
  double weighted_sum;  // adaptive-p
  double total_weight;
};

// What a stage of the middle or the end does, besides any cut.
struct Definition {
  std::string_view name;
  bool (*is_on)(const Settings& settings);
  // For a stage that gives every survivor a new logit.
  void (*reshape)(const State& state, Survivors& survivors) = nullptr;
};

// Each file that defines stages lists them.
std::span<const Definition> edit_definitions();
std::span<const Definition> cut_definitions();
std::span<const Definition> shaping_definitions();
// Throws where a stage has none.
const Definition& definition_of(Stage stage);

inline bool is_on(Stage stage, const Settings& settings) {
  return definition_of(stage).is_on(settings);
}

// Whether the dialect leaves out a stage that is on, because of mirostat or adaptive-p.
bool is_skipped(Stage stage, const Settings& settings);

// Applies the mask and the stages that always run first.
void apply_bans(const State& state, std::span<const std::uint32_t> mask,
                std::vector<float>& logits);

// Edits are f32 operations. These act on a whole row, and on survivors.
void apply_penalties(const State& state, std::vector<float>& logits);
void apply_dry(const State& state, std::vector<float>& logits);
void apply_edit(Stage stage, const State& state, Survivors& survivors);
float saturated(double value);

// Rounding may settle a token on the very edge of a cut either way. A lean says which way.
struct Lean {
  double threshold = 1;  // scales what has to be reached
  double entropy = 0;    // shifts typical_p's centre, and other entropies 10,000 times less
  bool coarse = false;   // typical_p's distances tie where they are equal as f32
  bool heads = true;     // XTC's coin, where it is not certain
};

// Which of the ranked survivors the stage keeps.
std::vector<bool> cut(Stage stage, const State& state, const Survivors& survivors, Lean lean);

// 0 or less is greedy.
double temperature_for(const Settings& settings, const Survivors& survivors);

// The probabilities are the drawn token's, before and after the last stage.
void learn(State& state, double probability_before, double probability_after);

}  // namespace tokendraw::reference
