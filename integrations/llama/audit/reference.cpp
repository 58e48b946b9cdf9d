#include "audit/reference.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <span>

namespace tokendraw::audit {
namespace {

// The cases' histories fit in every window, and they have no breakers.
void penalise(const Settings& settings, std::span<const Token> history, std::vector<double>& row) {
  std::map<Token, int> counts;
  for (const Token token : history) ++counts[token];
  for (const auto& [token, count] : counts) {
    double& logit = row[token];
    logit = logit > 0 ? logit / settings.repeat_penalty : logit * settings.repeat_penalty;
    logit -= count * double{settings.frequency_penalty} + settings.presence_penalty;
  }
}

void penalise_repeats(const Settings& settings, std::span<const Token> history,
                      std::vector<double>& row) {
  std::map<Token, int> longest;
  for (std::size_t next = 1; next < history.size(); ++next) {
    const auto before = history.first(next);
    const auto end = std::mismatch(before.rbegin(), before.rend(), history.rbegin()).first;
    int& length = longest[history[next]];
    length = std::max(length, static_cast<int>(end - before.rbegin()));
  }
  for (const auto& [token, length] : longest) {
    const int excess = length - settings.dry_allowed_length;
    if (excess >= 0) row[token] -= settings.dry_multiplier * std::pow(settings.dry_base, excess);
  }
}

std::vector<double> softmax(std::span<const double> ranked, double temperature) {
  std::vector<double> weights;
  for (const double logit : ranked) weights.push_back(std::exp((logit - ranked[0]) / temperature));
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= total;
  return weights;
}

double temperature_for(const Settings& settings, std::span<const double> kept) {
  if (settings.dynatemp_range <= 0) return settings.temperature;
  if (kept.size() == 1) return 1;
  double entropy = 0;
  for (const double p : softmax(kept, 1)) entropy -= p > 0 ? p * std::log(p) : 0;
  const double low = std::max(0.0, settings.temperature - settings.dynatemp_range);
  const double high = settings.temperature + settings.dynatemp_range;
  return low + (high - low) * std::pow(entropy / std::log(kept.size()), settings.dynatemp_exponent);
}

// The final probabilities by rank. A positive slack moves each cut so that it keeps more.
std::vector<double> distribution(const Case& item, const Request& request,
                                 std::span<const double> kept, double slack, std::size_t floor) {
  constexpr double kCountsAsReached = 1.0 / (1 << 22);
  const Settings& settings = request.settings();
  double temperature = 1;
  for (const Stage stage : request.stages()) {
    const std::vector<double> p = softmax(kept, temperature);
    std::size_t count = kept.size();
    if (stage == Stage::top_k) {
      count = settings.top_k;
    } else if (stage == Stage::top_p) {
      const double wanted = settings.top_p - kCountsAsReached + slack;
      count = 0;
      for (double mass = 0; count < p.size() && mass < wanted;) mass += p[count++];
      count = std::max(count, floor);
    } else if (stage == Stage::min_p) {
      const double least = p[0] * settings.min_p * std::exp(-kCountsAsReached - slack);
      count = std::ranges::count_if(p, [&](double value) { return value >= least; });
      count = std::max(count, floor);
    } else if (stage == Stage::temperature) {
      const double chosen = temperature_for(settings, kept);
      if (chosen > 0) temperature = chosen;
      if (chosen <= 0) count = 1;
    }
    kept = kept.first(std::clamp<std::size_t>(count, 1, kept.size()));
  }
  return softmax(item.ending == Ending::greedy ? kept.first(1) : kept, temperature);
}

}  // namespace

Reference make_reference(const Case& item) {
  const Request request = item.request();
  const Settings& settings = request.settings();
  const std::vector<float> logits = item.row.logits();

  Reference result{.edited = {logits.begin(), logits.end()}};
  for (const auto [token, bias] : settings.logit_bias) result.edited[token] += bias;
  penalise(settings, item.history, result.edited);
  penalise_repeats(settings, item.history, result.edited);
  std::ranges::copy_if(result.edited, std::back_inserter(result.ranked),
                       [](double logit) { return std::isfinite(logit); });
  std::ranges::sort(result.ranked, std::greater());

  const auto run = [&](double slack, std::size_t floor) {
    return distribution(item, request, result.ranked, slack, floor);
  };
  result.probabilities = run(0, settings.min_keep);
  result.count = result.probabilities.size();
  result.fewest = run(-kRoundingMargin, settings.min_keep).size();
  result.most = run(kRoundingMargin, settings.min_keep).size();
  result.without_floor = run(0, 0).size();
  // No rounding can take a token that ties with the best below min_p's cut.
  if (request.stages().size() == 1 && request.stages()[0] == Stage::min_p) {
    const std::size_t best = std::ranges::count(result.ranked, result.ranked[0]);
    result.fewest = std::max(result.fewest, std::min(best, result.count));
  }
  return result;
}

}  // namespace tokendraw::audit
