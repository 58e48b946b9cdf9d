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
  // Calls body(std::type_identity<S>{}) for the type S of this kind, where the list has one.
  template <class Body>
  TD_FN static bool with_type(Stage kind, Body body) {
    return ((kind == Stages::kStage && (body(std::type_identity<Stages>{}), true)) || ...);
  }
};

using AllStages =
    StageList<TopK, TopP, TemperatureStage, MinP, AllowedTokens, Bias, BadWords, NoRepeatNgram,
              MinTokens, ThinkingBudget, Penalties, Dry, TopNSigma, TopH, TailFree, Typical, TopA,
              Epsilon, Eta, PLess, Xtc, Smoothing, Mirostat1, Mirostat2, AdaptiveP>;

template <class S>
concept EditStage = S::kEdits;

// Any one stage.
class Instruction {
 public:
  Instruction() = default;

  template <class S>
  explicit Instruction(const S& stage) : kind_(S::kStage), edits_(EditStage<S>) {
    static_assert(sizeof(S) <= sizeof(fields_) && std::is_trivially_copyable_v<S>);
    new (fields_) S(stage);
  }

  [[nodiscard]] TD_FN Stage kind() const { return kind_; }
  [[nodiscard]] TD_FN bool edits() const { return edits_; }

  // Calls body(stage), where the stage is one of List's. Returns whether it is.
  template <class List = AllStages, class Body>
  TD_FN bool visit(Body body) const {
    return List::with_type(kind_, [&](auto type) {
      body(*reinterpret_cast<const typename decltype(type)::type*>(fields_));
    });
  }

 private:
  alignas(8) std::byte fields_[32] = {};
  Stage kind_ = Stage::top_k;
  bool edits_ = false;
};

struct Program {
  static constexpr i32 kMostStages = 32;

  const i32* pool = nullptr;
  BreakerTable breakers;
  i32 n_vocab = 0;
  i32 size = 0;
  i32 edits_end = 0;  // no stage from here on edits
  bool learns = false;
  Instruction stages[kMostStages];
};

}  // namespace tokendraw
