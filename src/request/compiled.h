#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "plan/step_plan.h"
#include "request/text_words.h"
#include "tokendraw/request.h"

namespace tokendraw {

struct Request::Impl {
  Settings settings;
  std::vector<Stage> stages;
  std::vector<Token> stop_tokens;
  Program program;  // points into the next two
  std::vector<i32> pool;
  Words breakers;  // null without DRY
  StepPlan plan;
  std::vector<split::PlannedStage> planned;
  // These are null where no setting reads the text.
  Words texts;
  Words markers;
  Words phrases;
  std::vector<Token> turn_ends;
  i32 margin = 0;
  LoopRule loops;
  std::optional<Request> post_thinking;

  // The rest serve both phases.
  StateNeeds needs;
  Feedback first_feedback;
  Watermark watermark;  // with its key, and no table yet
  bool needs_spare = false;
  // The first stage or setting that reads the whole history. Empty where none does.
  std::string_view whole_history_reader;
};

inline i32 n_phases(const Request& request) { return request.impl().post_thinking ? kPhases : 1; }

inline const Request& in_phase(const Request& request, i32 phase) {
  const std::optional<Request>& later = request.impl().post_thinking;
  return phase > 0 && later ? *later : request;
}

// `place` gives the address at which a sequence finds some words, or null for null.
template <class Place>
TextTables tables_of(const Request& request, Place place) {
  const Request::Impl& first = request.impl();
  const Request::Impl& second = in_phase(request, 1).impl();
  return {.texts = TokenTexts(place(first.texts)),
          .markers = MarkerTable(place(first.markers)),
          .phrases = {PhraseTable(place(first.phrases)), PhraseTable(place(second.phrases))},
          .margin = first.margin,
          .has_phases = first.post_thinking.has_value()};
}

inline TextTables tables_of(const Request& request) {
  return tables_of(request, [](const Words& words) { return words ? words->data() : nullptr; });
}

// What a request takes from a vocabulary. A saved sequence holds it in the vocabulary's place.
struct FromVocabulary {
  std::vector<Token> end_tokens;
  bool is_present = false;
  std::function<Words(const Settings&)> breakers;
  const Vocabulary* texts = nullptr;  // its tokenizer is not called
};

// `post_thinking` has been compiled from that setting.
Request compile(Settings settings, i32 n_vocab, const FromVocabulary& vocabulary,
                std::optional<Request> post_thinking = {});

}  // namespace tokendraw
