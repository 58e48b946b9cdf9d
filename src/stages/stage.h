// What a stage is made from, and what it sees when it runs.
//
// A stage is a small plain struct in a file of its own, named in stages/list.h. It has:
//   kTraits      its name and what it does (stages/spec.h);
//   describe()   its settings and its place in each dialect;
//   make()       itself for a request, or nothing where its settings leave it off;
//   apply()      what it does to the survivors, whose primitives engine/concepts.h lists.
// A sparse edit also has edit_bounds() where EditBounds can describe it, and a stage that learns
// has learn().
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "numeric/noise.h"
#include "numeric/weight.h"
#include "sequence/breakers.h"
#include "sequence/loops.h"
#include "sequence/state.h"
#include "stages/limits.h"
#include "stages/spec.h"
#include "tokendraw/split.h"

namespace tokendraw {

// A run of words in a request's pool. Offsets, unlike pointers, survive the copy to a device.
struct Slice {
  i32 offset = 0;
  i32 size = 0;
};

[[noreturn]] inline void refuse(std::string_view setting, const std::string& reason) {
  throw Error(std::string(setting) + ": " + reason);
}

// Collects what a request's stages need while they are made.
struct Builder {
  const Settings& settings;
  std::vector<Token> stop_tokens;  // sorted and distinct
  bool has_vocabulary = false;
  StateNeeds needs{};
  Feedback first_feedback{};
  bool needs_spare = false;
  i32 n_coins = 0;
  Slice allowed{};  // allowed_token_ids as a bit mask, where it is set
  PhraseTable phrases{};
  LoopRule loops{};
  std::vector<i32> pool{};
  std::span<const SettingSpec> own_settings{};  // of the stage that is being made

  // For a setting that is no member of Settings.
  template <class T>
  [[nodiscard]] T get(std::string_view name) const {
    // Most requests leave it at its default, which the stage's own description has at hand.
    const auto own = std::ranges::find(own_settings, name, &SettingSpec::name);
    const T* by_default = own != own_settings.end() ? std::get_if<T>(&own->place) : nullptr;
    if (by_default != nullptr && !settings.others.contains(name)) return *by_default;
    return std::get<T>(settings.get(name));
  }

  [[nodiscard]] const std::vector<Token>& stop_tokens_for(std::string_view setting) const {
    if (stop_tokens.empty())
      refuse(setting, "needs stop_token_ids, or a vocabulary that has end tokens");
    return stop_tokens;
  }

  Slice store(std::span<const i32> words) {
    const Slice slice{static_cast<i32>(pool.size()), static_cast<i32>(words.size())};
    pool.insert(pool.end(), words.begin(), words.end());
    return slice;
  }

  void reads_back(i32 count) { needs.reach = greater(needs.reach, count); }

  // For Step::holds.
  Slice store_set(std::vector<Token> tokens) {
    std::sort(tokens.begin(), tokens.end());
    return store(tokens);
  }
};

// A word for each token, up to a whole group, and then kSpareTail more.
inline constexpr i32 kSpareTail = 1024;
TD_FN i32 spare_words(i32 n_vocab) {
  return ceil_div(n_vocab, kGroupSize) * kGroupSize + kSpareTail;
}

struct Step {
  SequenceState& sequence;
  Noise noise;
  i32 n_vocab;
  const i32* pool;
  BreakerTable breakers;
  const u32* mask;  // the caller's, or null
  u32* spare;       // spare_words(n_vocab), for a stage that asked for them

  [[nodiscard]] TD_FN const i32* words(Slice slice) const { return pool + slice.offset; }

  // Of the history or of the output alone, with the tokens that a device has forgotten.
  [[nodiscard]] TD_FN i32 length(bool with_prompt) const {
    return sequence.history.length +
           (with_prompt ? sequence.n_forgotten : -sequence.history.prompt);
  }

  [[nodiscard]] TD_FN bool holds(Slice set, Token token) const {
    return index_of(words(set), set.size, token) >= 0;
  }
};

// A change to one logit, in f32: divide a positive logit by `repeat` or multiply any other, then
// add. A finite logit saturates, and an infinite one changes only by a ban.
struct Edit {
  float repeat = 1;
  float add = 0;

  TD_FN static Edit ban() { return {1, -kInfinity}; }

  [[nodiscard]] TD_FN float applied_to(float logit) const {
    const float scaled = logit > 0 ? logit / repeat : logit * repeat;
    if (fabsf(scaled + add) < kInfinity) return scaled + add;
    if (add == -kInfinity) return add;
    if (!(fabsf(logit) < kInfinity)) return logit;
    if (add == kInfinity) return add;
    return clamped(clamped(scaled, -kLargest, kLargest) + add, -kLargest, kLargest);
  }
};

struct TokenEdit {
  Token token;
  Edit change;
};

// One group's bits of a mask over n_vocab tokens. A null mask allows them all.
TD_FN u64 allowed_in(const u32* mask, i32 n_vocab, i32 group) {
  const i32 present = n_vocab - group * kGroupSize;
  const u64 real = present >= kGroupSize ? ~u64{0} : (u64{1} << present) - 1;
  if (mask == nullptr) return real;
  const u32* words = mask + i64{2} * group;
  return real & (words[0] | (present > 32 ? u64{words[1]} << 32 : 0));
}

}  // namespace tokendraw
