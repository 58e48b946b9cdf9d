#pragma once

#include <memory>
#include <vector>

#include "plan/step_plan.h"
#include "tokendraw/request.h"

namespace tokendraw {

struct Request::Impl {
  Settings settings;
  std::vector<Stage> stages;
  Program program;  // points into the next two
  std::vector<i32> pool;
  std::shared_ptr<const std::vector<i32>> breakers;  // null without DRY
  StepPlan plan;
  std::vector<split::PlannedStage> planned;
  StateNeeds needs;
  Feedback first_feedback;
  bool needs_spare = false;
  std::optional<Stage> reads_everything;  // the first stage that reads the whole history
};

}  // namespace tokendraw
