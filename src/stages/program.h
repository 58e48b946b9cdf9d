// A request's stages as plain data, which a device can run as it is.
#pragma once

#include <type_traits>

#include "stages/list.h"

namespace tokendraw {

// Calls body(std::type_identity<S>{}) for each type S of the list, until one call returns true.
template <class Body, class... Types>
TD_FN bool any_stage(StageList<Types...> /*list*/, Body body) {
  return (body(std::type_identity<Types>{}) || ...);
}

// A type's index in a list, or -1.
template <class S, class List>
inline constexpr i32 kPlaceIn = []<class... Types>(StageList<Types...>) {
  i32 index = 0;
  return ((std::is_same_v<S, Types> || (++index, false)) || ...) ? index : -1;
}(List());

// The sets of stage types that code can be compiled for.
template <Traits::Flag kFlag>
struct Flagged {
  template <class S>
  static constexpr bool kHolds = S::kTraits.flag == kFlag;
};

using UsualStages = Flagged<Traits::kUsual>;
using CandidateEdits = Flagged<Traits::kEditsCandidates>;
using LearningStages = Flagged<Traits::kLearns>;

struct EditStages {
  template <class S>
  static constexpr bool kHolds = S::kTraits.edits() && !std::is_empty_v<S>;
};

struct SparseEdits {
  template <class S>
  static constexpr bool kHolds = S::kTraits.effect == Effect::sparse_edit;
};

// The cuts and shaping that stay out of a step's main path.
struct RareStages {
  template <class S>
  static constexpr bool kHolds =
      !EditStages::kHolds<S> && !UsualStages::kHolds<S> && !std::is_empty_v<S>;
};

template <class One>
struct Only {
  template <class S>
  static constexpr bool kHolds = std::is_same_v<S, One>;
};

// The stages that allow the same tokens in every step.
struct FixedMasks {
  template <class S>
  static constexpr bool kHolds = std::is_base_of_v<AllowedTokens, S>;
};

// The stages that only ban, and that a GPU runs on its candidates.
using CandidateBans = Only<NoRepeatNgram>;

// Any one stage.
class Instruction {
 public:
  Instruction() = default;

  template <class S>
  explicit Instruction(const S& stage) : type_(kIndex<S>), edits_(S::kTraits.edits()) {
    static_assert(sizeof(S) <= sizeof(fields_) && std::is_trivially_copyable_v<S>);
    new (fields_) S(stage);
  }

  [[nodiscard]] TD_FN bool edits() const { return edits_; }

  // Calls body(stage), where the stage's type is in the set. Returns whether it is.
  template <class Set, class Body>
  TD_FN bool visit(Body body) const {
    return any_stage(AllStages(), [&, type = type_](auto candidate) {
      using S = typename decltype(candidate)::type;
      if constexpr (Set::template kHolds<S>) {
        if (type != kIndex<S>) return false;
        body(*reinterpret_cast<const S*>(fields_));
      }
      return Set::template kHolds<S>;
    });
  }

 private:
  template <class S>
  static constexpr i32 kIndex = kPlaceIn<S, AllStages>;

  alignas(8) std::byte fields_[32] = {};
  i32 type_ = 0;
  bool edits_ = false;
};

struct Program {
  static constexpr i32 kMostStages = 32;

  const i32* pool = nullptr;
  BreakerTable breakers;
  i32 n_vocab = 0;
  i32 size = 0;
  i32 edits_end = 0;  // no stage from here on edits
  i32 n_probs = 0;    // this and the next are what LogProbs::requested means
  LogProbs logprobs = LogProbs::raw;
  bool learns = false;
  Instruction stages[kMostStages];

  [[nodiscard]] TD_FN LogProbs resolved(LogProbs asked) const {
    return asked == LogProbs::requested ? logprobs : asked;
  }
};

}  // namespace tokendraw
