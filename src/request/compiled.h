#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "plan/step_plan.h"
#include "tokendraw/request.h"

namespace tokendraw {

struct Request::Impl {
  Settings settings;
  std::vector<Stage> stages;
  std::vector<Token> stop_tokens;
  Program program;  // points into the next two
  std::vector<i32> pool;
  std::shared_ptr<const std::vector<i32>> breakers;  // null without DRY
  StepPlan plan;
  std::vector<split::PlannedStage> planned;
  StateNeeds needs;
  Feedback first_feedback;
  Watermark watermark;  // with its key, and no table yet
  bool needs_spare = false;
  // The first stage or setting that reads the whole history. Empty where none does.
  std::string_view whole_history_reader;
};

// What a request takes from a vocabulary. A saved sequence holds it in the vocabulary's place.
struct FromVocabulary {
  std::vector<Token> end_tokens;
  bool is_present = false;
  std::function<std::shared_ptr<const std::vector<i32>>(const Settings&)> breakers;
};

std::shared_ptr<const Request::Impl> compile(Settings settings, i32 n_vocab,
                                             const FromVocabulary& vocabulary);

}  // namespace tokendraw
