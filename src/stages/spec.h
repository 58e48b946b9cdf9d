// How a stage describes itself. Parsing, range checks, flags, the order of the stages, Python's
// keywords and the manual's tables all follow from this.
#pragma once

#include <limits>

#include "tokendraw/schema.h"

namespace tokendraw {

// What the engine needs to know of a stage's type when it is compiled.
struct Traits {
  enum Flag : std::uint8_t {
    kNone,
    kUsual,            // most requests use it, so it is compiled into the main path of a step
    kEditsCandidates,  // a sparse edit that can also be asked about single tokens
    kLearns,           // it has `learn`, which is told the drawn token
  };

  std::string_view name;
  Effect effect;
  Flag flag = kNone;

  [[nodiscard]] constexpr bool edits() const {
    return effect == Effect::mask || effect == Effect::sparse_edit;
  }
};

inline constexpr ValueRange kFraction{0, 1};
inline constexpr ValueRange kNotNegative{0};
inline constexpr ValueRange kPositive{std::numeric_limits<float>::denorm_min()};
inline constexpr ValueRange kFromMinusOne{-1};

template <class Variant>
struct PlaceOf;

template <class... Types>
struct PlaceOf<std::variant<Types...>> {
  using Type = std::variant<Types Settings::*..., Types...>;
};

struct SettingSpec {
  std::string_view name;
  // Its member of Settings. A newer setting has none, and gives its default value here.
  PlaceOf<SettingValue>::Type place;
  std::string_view help;
  ValueRange range{};  // for a list of texts, of its length
  std::vector<std::string_view> aliases{};
  bool turns_on = false;  // as in SettingInfo
  bool spoils_greedy =
      false;  // it can make another token the best, so `do_sample: false` resets it
  std::string_view companion{};    // it does nothing while this setting has its default
  std::string_view replaced_by{};  // it does nothing unless this setting has its default
  bool is_secret = false;          // as in SettingInfo
};

struct StageSpec {
  std::vector<std::string_view> aliases{};  // in `samplers`
  // In llama.cpp's short form. A stage that has one runs only where a given `samplers` names it.
  char letter = 0;
  Position position = Position::middle;
  // In the middle: for each Dialect, the stage that it follows. A dialect that is left out has the
  // first one's entry, and with none the stage leads. Among those that run first: the stage that it
  // follows, where that is not the one before it in the list.
  std::vector<std::string_view> after{};
  std::string_view section;  // of docs/settings.md
  std::vector<SettingSpec> settings{};
  std::vector<std::string_view> also_reads{};
  // Why its settings may leave it off. Empty where only a value that means "off" does.
  std::string_view requirement{};
};

}  // namespace tokendraw
