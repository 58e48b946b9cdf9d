#pragma once

#include <array>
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

inline const Request::Impl& in_phase(const Request& request, i32 phase) {
  const std::optional<Request>& later = request.impl().post_thinking;
  return phase > 0 && later ? later->impl() : request.impl();
}

inline constexpr std::size_t kTextTables = 2 + kPhases;

// The words of a request's TextTables. Some may be null, and the last two may be the same.
inline std::array<Words, kTextTables> text_words_of(const Request& request) {
  const Request::Impl& first = request.impl();
  return {first.texts, first.markers, first.phrases, in_phase(request, 1).phrases};
}

// For a sequence that finds those words at these addresses.
inline TextTables tables_at(const std::array<const i32*, kTextTables>& at, const Request& request) {
  return {.texts = TokenTexts(at[0]),
          .markers = MarkerTable(at[1]),
          .phrases = {PhraseTable(at[2]), PhraseTable(at[3])},
          .margin = request.impl().margin,
          .has_phases = request.impl().post_thinking.has_value()};
}

// For a sequence on the host.
inline TextTables tables_of(const Request& request) {
  std::array<const i32*, kTextTables> addresses{};
  std::ranges::transform(text_words_of(request), addresses.begin(),
                         [](const Words& words) { return words ? words->data() : nullptr; });
  return tables_at(addresses, request);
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
