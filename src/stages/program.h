// A request's stages as plain data, and the one list of every stage that there is.
#pragma once

#include <type_traits>

#include "stages/adaptive_p.h"
#include "stages/allowed_tokens.h"
#include "stages/bad_words.h"
#include "stages/bias.h"
#include "stages/dry.h"
#include "stages/epsilon.h"
#include "stages/eta.h"
#include "stages/min_p.h"
#include "stages/min_tokens.h"
#include "stages/mirostat.h"
#include "stages/no_repeat_ngram.h"
#include "stages/p_less.h"
#include "stages/penalties.h"
#include "stages/smoothing.h"
#include "stages/tail_free.h"
#include "stages/temperature.h"
#include "stages/thinking_budget.h"
#include "stages/top_a.h"
#include "stages/top_h.h"
#include "stages/top_k.h"
#include "stages/top_n_sigma.h"
#include "stages/top_p.h"
#include "stages/typical.h"
#include "stages/xtc.h"

namespace tokendraw {

template <class... Stages>
struct StageList {
  // Calls body(std::type_identity<S>{}) for each stage S, until one call returns true.
  template <class Body>
  TD_FN static bool any(Body body) {
    return (body(std::type_identity<Stages>{}) || ...);
  }

  // The stage's place in the list, or the list's size.
  template <class S>
  static constexpr i32 kIndex = [] {
    i32 index = 0;
    static_cast<void>(((std::is_same_v<S, Stages> || (++index, false)) || ...));
    return index;
  }();

  template <class... Others>
  StageList<Stages..., Others...> operator+(StageList<Others...>);
};

// Changes to single tokens' logits.
using EditStages = StageList<AllowedTokens, Bias, BadWords, NoRepeatNgram, MinTokens,
                             ThinkingBudget, Penalties, Dry>;
// What most requests use. The engine compiles these into its main path.
using UsualStages = StageList<TopK, TopP, MinP, FixedTemperature>;
using OtherCuts = StageList<TopNSigma, TopH, TailFree, Typical, TopA, Epsilon, Eta, PLess, Xtc,
                            DynamicTemperature, Smoothing, Mirostat1, Mirostat2, AdaptiveP>;
// Those of OtherCuts that have `learn`.
using LearningStages = StageList<Mirostat1, Mirostat2, AdaptiveP>;

using AllStages = decltype(EditStages() + UsualStages() + OtherCuts() + StageList<Greedy>());

// Any one stage.
class Instruction {
 public:
  Instruction() = default;

  template <class S>
  explicit Instruction(const S& stage) : type_(AllStages::kIndex<S>) {
    static_assert(sizeof(S) <= sizeof(fields_) && std::is_trivially_copyable_v<S>);
    new (fields_) S(stage);
  }

  [[nodiscard]] TD_FN bool edits() const { return type_ < EditStages::kIndex<void>; }

  // Calls body(stage), where the stage is one of List's. Returns whether it is.
  template <class List, class Body>
  TD_FN bool visit(Body body) const {
    return List::any([&, type = type_](auto candidate) {
      using S = typename decltype(candidate)::type;
      if (type != AllStages::kIndex<S>) return false;
      body(*reinterpret_cast<const S*>(fields_));
      return true;
    });
  }

 private:
  alignas(8) std::byte fields_[32] = {};
  i32 type_ = 0;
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
};

}  // namespace tokendraw
