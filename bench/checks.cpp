#include "checks.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "io/text.h"

namespace tokendraw::bench {
namespace {

// llama.cpp sums in f32, which moves its cuts.
constexpr double kTolerance = 0.01;
// On an exact hit, such as top_p 0.95 of 40 equal tokens, it may keep one more.
constexpr double kToleranceAtEdge = 0.03;

std::vector<double> softmax_by_id(std::span<const llama_token_data> tokens, std::size_t n_vocab) {
  const double top = std::ranges::max(tokens, {}, &llama_token_data::logit).logit;
  std::vector<double> probabilities(n_vocab);
  double total = 0;
  for (const auto& token : tokens) total += probabilities[token.id] = std::exp(token.logit - top);
  for (double& probability : probabilities) probability /= total;
  return probabilities;
}

// Total variation. llama.cpp has no rule for ties, so tokens of one logit stand in for each other.
double distance(std::span<const Candidate> ours, std::vector<double> theirs, const float* logits) {
  double sum = 0;
  std::map<float, double> unmatched;
  for (const Candidate& token : ours) {
    if (theirs[token.id] == 0) {
      unmatched[logits[token.id]] += token.probability;
    } else {
      sum += std::abs(token.probability - std::exchange(theirs[token.id], 0));
    }
  }
  for (std::size_t id = 0; id < theirs.size(); ++id) {
    if (theirs[id] != 0) unmatched[logits[id]] -= theirs[id];
  }
  for (const auto& [logit, difference] : unmatched) sum += std::abs(difference);
  return sum / 2;
}

}  // namespace

void check_against(Tokendraw& ours, LlamaCpp& theirs) {
  std::vector<Candidate> kept(ours.rows.width());
  for (std::size_t row = 0; row < ours.rows.count(); ++row) {
    const Draw draw = ours.draw(row, {.kept = kept});
    if (draw.token != ours.draw(row).token)
      throw Error("asking for the kept set changed the token");

    const float* logits = theirs.rows.data<float>(row);
    theirs.chain.draw(logits);
    const auto survivors = theirs.chain.survivors();
    const double apart =
        distance(std::span(kept).first(draw.n_kept), softmax_by_id(survivors, kept.size()), logits);
    const bool one_apart = std::abs(draw.n_kept - std::ssize(survivors)) == 1;
    if (!(apart <= (one_apart ? kToleranceAtEdge : kTolerance))) {
      throw Error(tools::format("row %zu is %g from llama.cpp's: %d tokens kept, against %zu", row,
                                apart, draw.n_kept, survivors.size()));
    }
    // Its mirostat learns from the draw itself.
    if (ours.workload.request.settings().mirostat != 0)
      theirs.chain.restart(ours.workload.prompt());
  }
}

void check_same_tokens(Tokendraw& first, Tokendraw& second) {
  for (std::size_t row = 0; row < first.rows.count(); ++row) {
    if (first.draw(row).token != second.draw(row).token) {
      throw Error(tools::format("two routes give different tokens on row %zu", row));
    }
  }
}

}  // namespace tokendraw::bench
