#include "dropin/run.h"

#include <algorithm>

#include "tokendraw/schema.h"

namespace tokendraw::dropin {
namespace {

bool runs_first(Stage stage) { return info_of(stage).position == Position::first; }

}  // namespace

bool Run::can_take(const Step& step) const {
  if (selects()) return false;
  if (step.seed && seed() && step.seed != seed()) return false;
  if (!step.stage) return true;
  // A request has one value for each stage, its bias first, and one min_keep.
  return std::ranges::none_of(steps_, [&](const auto& earlier) {
    return earlier->stage &&
           (earlier->stage == step.stage || runs_first(*step.stage) ||
            (earlier->min_keep && step.min_keep && earlier->min_keep != step.min_keep));
  });
}

bool Run::is_off() const {
  return std::ranges::none_of(
      steps_, [](const auto& step) { return step->stage || step->whole || step->selects; });
}

const Request* Run::whole() const {
  for (const auto& step : steps_) {
    if (step->whole) return &*step->whole;
  }
  return nullptr;
}

std::optional<std::uint32_t> Run::seed() const {
  for (const auto& step : steps_) {
    if (step->seed) return step->seed;
  }
  return std::nullopt;
}

std::int32_t Run::n_vocab() const {
  std::int32_t n_vocab = 0;
  for (const auto& step : steps_) n_vocab = std::max(n_vocab, step->n_vocab);
  return n_vocab;
}

Request Run::request(std::int32_t n_vocab) const {
  if (const Request* given = whole()) return *given;
  Settings settings{.samplers = std::vector<Stage>(), .seed = 0};
  const Vocabulary* vocabulary = nullptr;
  for (const auto& step : steps_) {
    if (!step->stage) continue;
    step->set(settings);
    settings.min_keep = step->min_keep.value_or(settings.min_keep);
    if (!runs_first(*step->stage)) settings.samplers->push_back(*step->stage);
    if (step->vocabulary) vocabulary = &*step->vocabulary;
  }
  return {std::move(settings), n_vocab, vocabulary};
}

}  // namespace tokendraw::dropin
