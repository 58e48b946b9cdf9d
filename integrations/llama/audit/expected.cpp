#include "audit/expected.h"

#include <algorithm>
#include <cmath>

#include "reference/reference.h"
#include "tokendraw/schema.h"

namespace tokendraw::audit {
namespace {

using reference::State;
using reference::Survivors;

// The final probabilities by rank. A positive slack moves each cut so that it keeps more.
std::vector<double> distribution(const Case& item, const Request& request, const State& state,
                                 Survivors survivors, double slack) {
  constexpr double kCountsAsReached = 1.0 / (1 << 22);
  for (const Stage stage : request.stages()) {
    if (info_of(stage).effect == Effect::sparse_edit) continue;
    const double top_p = std::max<double>(state.settings.top_p, kCountsAsReached);
    const reference::Lean lean{stage == Stage::top_p ? 1 + (slack - kCountsAsReached) / top_p
                                                     : std::exp(-kCountsAsReached - slack)};
    survivors.ranked.resize(std::ranges::count(cut(stage, state, survivors, lean), true));
    if (stage != Stage::temperature) continue;
    const double temperature = temperature_for(state.settings, survivors);
    if (temperature > 0) survivors.temperature = temperature;
  }
  if (item.ending == Ending::greedy) survivors.ranked.resize(1);
  return survivors.probabilities();
}

}  // namespace

Expected expected_of(const Case& item) {
  const Request request = item.request();
  State state(request.settings(), request.n_vocab(), item.history, {});
  std::vector<float> logits = item.row.logits();
  apply_bans(state, {}, logits);
  apply_penalties(state, logits);
  apply_dry(state, logits);
  const Survivors live = Survivors::of(logits);
  Expected result{.edited = {logits.begin(), logits.end()}};
  for (const reference::Live& token : live.ranked) result.ranked.push_back(token.logit);

  const auto run = [&](double slack) { return distribution(item, request, state, live, slack); };
  result.probabilities = run(0);
  result.count = result.probabilities.size();
  result.fewest = run(-kRoundingMargin).size();
  result.most = run(kRoundingMargin).size();
  state.settings.min_keep = 0;
  result.without_floor = run(0).size();
  // No rounding can take a token that ties with the best below min_p's cut.
  if (request.stages().size() == 1 && request.stages()[0] == Stage::min_p) {
    const std::size_t best = std::ranges::count(result.ranked, result.ranked[0]);
    result.fewest = std::max(result.fewest, std::min(best, result.count));
  }
  return result;
}

}  // namespace tokendraw::audit
