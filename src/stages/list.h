// The one list of every stage that there is.
#pragma once

#include "stages/cuts/epsilon.h"
#include "stages/cuts/eta.h"
#include "stages/cuts/min_p.h"
#include "stages/cuts/p_less.h"
#include "stages/cuts/tail_free.h"
#include "stages/cuts/top_a.h"
#include "stages/cuts/top_h.h"
#include "stages/cuts/top_k.h"
#include "stages/cuts/top_n_sigma.h"
#include "stages/cuts/top_p.h"
#include "stages/cuts/typical.h"
#include "stages/cuts/xtc.h"
#include "stages/edits/allowed_tokens.h"
#include "stages/edits/bad_words.h"
#include "stages/edits/banned_strings.h"
#include "stages/edits/begin_suppress.h"
#include "stages/edits/bias.h"
#include "stages/edits/dry.h"
#include "stages/edits/fading_penalties.h"
#include "stages/edits/forced_tokens.h"
#include "stages/edits/loop_end.h"
#include "stages/edits/min_tokens.h"
#include "stages/edits/no_repeat_ngram.h"
#include "stages/edits/penalties.h"
#include "stages/edits/sequence_bias.h"
#include "stages/edits/thinking_budget.h"
#include "stages/learning/adaptive_p.h"
#include "stages/learning/mirostat.h"
#include "stages/shaping/skew.h"
#include "stages/shaping/smoothing.h"
#include "stages/shaping/temperature.h"

namespace tokendraw {

template <class... Types>
struct StageList {};

// A stage's place among the types that have `describe` is its value as a Stage, so new ones go at
// the end. A type without `describe` is another form of the stage whose name it has.
using AllStages =
    StageList<AllowedTokens, Bias, BadWords, NoRepeatNgram, MinTokens, ThinkingBudget, Penalties,
              Dry, TopNSigma, TopH, TopK, TailFree, Typical, TopP, MinP, TopA, Epsilon, Eta, PLess,
              Xtc, FixedTemperature, DynamicTemperature, Greedy, Smoothing, Mirostat1, Mirostat2,
              AdaptiveP, Skew, FadingPenalties, SequenceBiases, BeginSuppress, ForcedTokens,
              ForcedEnd, PhraseTokens, BannedStrings, LoopEnd>;

// The stages' reductions and rewrites of a whole row. A GPU shares these among the row's blocks.
using StageReductions = StageList<CountReduction, MassReduction, EntropyReduction, PLess::Squares,
                                  TopNSigma::Extent, TopNSigma::Spread>;
using StageRewrites = StageList<AdaptiveP::Curve, Smoothing::Curve>;

}  // namespace tokendraw
