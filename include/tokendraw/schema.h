// What the stages and their settings say of themselves, for front ends that list them: flags, help
// texts, forms and types. docs/settings.md is made from it.
#pragma once

#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "tokendraw/settings.h"

namespace tokendraw {

// What a stage does to the row.
enum class Effect : std::uint8_t {
  mask,         // bans all tokens but some
  sparse_edit,  // changes the logits of some tokens
  prefix_cut,   // keeps the best few
  other_cut,    // removes tokens, perhaps the best
  reshape,      // changes every survivor's probability
};

// Where a stage runs. `samplers` or the dialect orders those in the middle. One at most is last.
enum class Position : std::uint8_t { first, middle, last };

struct StageInfo {
  Stage stage;
  std::string_view name;
  Effect effect;
  Position position;
};

// Both ends are allowed. It applies to numbers, and to the length of a list of texts. Token ids are
// held to the vocabulary.
struct ValueRange {
  static constexpr double kUnbounded = std::numeric_limits<double>::max();
  double low = -kUnbounded;
  double high = kUnbounded;
};

struct SettingInfo {
  std::string_view name;  // like every text here, it is static and ends in a zero
  std::vector<std::string_view> aliases;
  SettingValue default_value;  // its alternative is the setting's type
  ValueRange range;
  std::string_view help;      // a line of Markdown
  std::string_view section;   // of the manual
  std::vector<Stage> stages;  // that read it; none where it concerns the whole request
  bool turns_on = false;      // whether its stage runs because of it, and is not only tuned by it
  bool is_secret = false;     // its value must never be printed or logged
};

inline constexpr Dialect kDialects[] = {Dialect::llama_cpp, Dialect::vllm, Dialect::transformers,
                                        Dialect::koboldcpp, Dialect::text_generation_webui};
inline constexpr DryRule kDryRules[] = {DryRule::llama_cpp, DryRule::mlxcel};
inline constexpr LoopAction kLoopActions[] = {LoopAction::end, LoopAction::close_thinking,
                                              LoopAction::report};

// As a request spells them.
constexpr std::string_view name_of(Dialect dialect) {
  constexpr std::string_view kNames[] = {"llama.cpp", "vllm", "transformers", "koboldcpp",
                                         "text-generation-webui"};
  return kNames[static_cast<std::size_t>(dialect)];
}
constexpr std::string_view name_of(DryRule rule) {
  return rule == DryRule::mlxcel ? "mlxcel" : "llama.cpp";
}
constexpr std::string_view name_of(LoopAction action) {
  constexpr std::string_view kNames[] = {"end", "close_thinking", "report"};
  return kNames[static_cast<std::size_t>(action)];
}

// Element i describes Stage(i).
TOKENDRAW_API std::span<const StageInfo> stage_infos();
TOKENDRAW_API std::span<const SettingInfo> setting_infos();
// The stages of the middle, as the dialect orders them.
TOKENDRAW_API std::span<const Stage> default_order(Dialect dialect);

inline const StageInfo& info_of(Stage stage) {
  return stage_infos()[static_cast<std::size_t>(stage)];
}

}  // namespace tokendraw
