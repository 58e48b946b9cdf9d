#include "tokendraw/split.h"

#include <algorithm>
#include <utility>

#include "api/sampler_impl.h"
#include "numeric/standard_floats.h"

namespace tokendraw::split {
namespace {

class RecordingRow {
 public:
  explicit RecordingRow(std::vector<TokenEdit>& edits) : edits_(&edits) {}

  SoloTeam& team() { return team_; }
  void edit(Token token, Edit change) { edits_->push_back({token, change.repeat, change.add}); }

  template <class EditFor>
  void edit_each(i32 n, EditFor edit_for) {
    for (i32 i = 0; i < n; ++i) {
      if (const auto [token, change] = edit_for(i); token != kNoToken) edit(token, change);
    }
  }

 private:
  SoloTeam team_;
  std::vector<TokenEdit>* edits_;
};

}  // namespace

Draw draw_without(StageSet skipped, Sampler& sampler, Sequence& sequence, const Logits& logits,
                  const DrawOptions& options) {
  if (skipped == 0) return sampler.draw(sequence, logits, options);
  Sampler::Impl& impl = sampler.impl();
  if (impl.device) throw Error("backend: only the CPU can finish what a graph began");
  impl.check(sequence, logits, options);

  const StandardFloats standard;
  const Program& whole = sequence.impl().program();
  Program rest = whole;
  rest.size = rest.edits_end = 0;
  rest.learns = false;
  for (i32 i = 0; i < whole.size; ++i) {
    const StageSet stage = set_of(sequence.active_request().stages()[i]);
    if ((std::exchange(skipped, skipped & ~stage) & stage) != 0) continue;
    rest.stages[rest.size++] = whole.stages[i];
    if (whole.stages[i].edits()) rest.edits_end = rest.size;
    rest.learns = whole.learns && i + 1 == whole.size;
  }
  return impl.executor.run(
      0, {logits, options.mask, rest, plan_step(rest), sequence.impl().state, task_of(options)});
}

void learn_now(Sequence& sequence) {
  SequenceState& state = sequence.impl().state;
  if (std::exchange(state.drawn, kNoToken) != kNoToken) state.feedback = state.if_accepted;
}

void learn_on_accepting(Sequence& sequence, Token token) {
  SequenceState& state = sequence.impl().state;
  if (state.drawn != kNoToken) state.drawn = token;
}

std::span<const PlannedStage> planned_stages(const Request& request) {
  return request.impl().planned;
}

void list_edits(Sequence& sequence, std::size_t stage, std::vector<TokenEdit>& edits) {
  const Program& program = sequence.impl().program();
  Step step = step_of(program, sequence.impl().state, {}, nullptr, nullptr);
  const StandardFloats standard;
  edits.clear();
  RecordingRow row(edits);
  program.stages[stage].visit<SparseEdits>([&](const auto& sparse) { sparse.apply(row, step); });
  // Only bans are ever made twice.
  std::ranges::sort(edits, {}, &TokenEdit::token);
  const auto repeated = std::ranges::unique(edits, {}, &TokenEdit::token);
  edits.erase(repeated.begin(), repeated.end());
}

}  // namespace tokendraw::split
