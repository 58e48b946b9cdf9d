#include "dropin/segment.h"

#include <algorithm>

#include "tokendraw/schema.h"

namespace tokendraw::dropin {
namespace {

bool runs_first(Stage stage) { return info_of(stage).position == Position::first; }

}  // namespace

bool Segment::can_take(const Call& call) const {
  if (selects()) return false;
  if (call.seed && seed() && call.seed != seed()) return false;
  if (!call.stage) return true;
  // A request has one value for each stage, its bias first, and one min_keep.
  return std::ranges::none_of(calls_, [&](const auto& earlier) {
    return earlier->stage &&
           (earlier->stage == call.stage || runs_first(*call.stage) ||
            (earlier->min_keep && call.min_keep && earlier->min_keep != call.min_keep));
  });
}

void Segment::add(std::shared_ptr<const Call> call) {
  if (!seed_) seed_ = call->seed;
  is_off_ = is_off_ && !call->stage && !call->whole && !call->selects;
  selects_ = call->selects;
  calls_.push_back(std::move(call));
}

const Request* Segment::whole() const {
  for (const auto& call : calls_) {
    if (call->whole) return &*call->whole;
  }
  return nullptr;
}

std::int32_t Segment::n_vocab() const {
  std::int32_t n_vocab = 0;
  for (const auto& call : calls_) n_vocab = std::max(n_vocab, call->n_vocab);
  return n_vocab;
}

Request Segment::request(std::int32_t n_vocab) const {
  if (const Request* given = whole()) return *given;
  Settings settings{.samplers = std::vector<Stage>(), .seed = 0};
  const Vocabulary* vocabulary = nullptr;
  for (const auto& call : calls_) {
    if (!call->stage) continue;
    call->set(settings);
    settings.min_keep = call->min_keep.value_or(settings.min_keep);
    if (!runs_first(*call->stage)) settings.samplers->push_back(*call->stage);
    if (call->vocabulary) vocabulary = &*call->vocabulary;
  }
  return {std::move(settings), n_vocab, vocabulary};
}

}  // namespace tokendraw::dropin
