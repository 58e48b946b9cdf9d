// Rounds of speculative decoding, against plain decoding on the CPU.
#include <algorithm>

#include "suite/backend_suite.h"
#include "support/drafting.h"

namespace tokendraw::test {
namespace {

constexpr int kWidestDraftRow = 20'000;

// One random text, made by rounds on one sampler and token by token on another.
class TwoTexts {
 public:
  TwoTexts(const Case& given, Verification mode, Sampler& tested, Sampler& baseline)
      : random_(given.seed),
        model_(random_, given.n_vocab),
        mode_(mode),
        tested_(&tested),
        baseline_(&baseline),
        ours_(given.start()),
        plain_(ours_) {}

  std::string fault() {
    for (int i = 0; i < 5 && !is_over_; ++i) {
      const std::string found = round();
      if (!found.empty()) return "round " + std::to_string(i) + ": " + found;
    }
    return "";
  }

 private:
  std::string round() {
    const LogProbs logprobs = random_.pick({LogProbs::none, LogProbs::raw, LogProbs::final});
    ScoredDraft scored(model_, ours_,
                       guess(random_, *baseline_, model_, ours_, random_.below(9), mode_),
                       logprobs);
    ScoredDraft again = scored;
    Sequence twin = ours_;
    const Verdict verdict = verify(*tested_, scored.draft(ours_), mode_);
    std::string found =
        difference(verdict, scored, verify(*baseline_, again.draft(twin), mode_), again);
    if (found.empty()) found = path_fault(verdict, scored);

    const Asked asked{.logprobs = logprobs, .top = scored.tops.empty() ? 0 : ScoredDraft::kTop};
    for (int i = 0; i < n_new(verdict) && found.empty(); ++i) {
      const Observation plain = plain_draw(asked, scored.draws[i].token);
      if (is_over_) return "";
      found = difference(scored.draw(i), {&plain.draw, 1}) + difference(scored.top(i), plain.top());
      if (found.empty()) plain_.accept(plain.draw.token);
    }
    if (!found.empty()) return found;
    if (!std::ranges::equal(ours_.history(), plain_.history())) return "the histories differ";

    const Asked all = Asked::everything(ours_.request().n_vocab());
    const Observation next = observe(*baseline_, plain_, model_.after(plain_), all);
    is_over_ = verdict.status != Status::ok;
    if (is_over_ && verdict.status != next.draw.status) return "a row failed that should not";
    return difference(observe(*baseline_, ours_, model_.after(ours_), all), next);
  }

  [[nodiscard]] std::string path_fault(const Verdict& verdict, const ScoredDraft& scored) const {
    const Guess& draft = scored.guess;
    int node = verdict.last_accepted;
    for (int i = verdict.n_accepted - 1; i >= 0; --i, node = draft.parent_of(node)) {
      if (node < 0 || draft.tokens[node] != scored.draws[i].token)
        return "the path is not the text";
    }
    if (node != -1) return "the path is too long";
    if (verdict.status == Status::ok && verdict.token != ours_.history().back()) {
      return "the token is not the last of the text";
    }
    for (int i = 0; mode_ == Verification::shared_noise && i < std::ssize(draft.tokens); ++i) {
      if (draft.parent_of(i) == verdict.last_accepted && draft.tokens[i] == verdict.token) {
        return "a match was rejected";
      }
    }
    return "";
  }

  // Block verification may give any kept token, so plain decoding tries until it draws that one.
  // Where that would take too long, the case ends.
  Observation plain_draw(const Asked& asked, Token wanted) {
    const Row& row = model_.after(plain_);
    const std::int32_t n_vocab = plain_.request().n_vocab();
    int attempts = 1;
    if (mode_ == Verification::block) {
      const Observation all = observe(*baseline_, plain_, row, {.kept = n_vocab});
      const auto kept = std::ranges::find(all.kept(), wanted, &Candidate::id);
      if (kept != all.kept().end() && kept->probability > 0) attempts = 100'000;
      is_over_ = attempts > 1 && kept->probability < 1e-3;
    }
    Observation seen(asked, n_vocab);
    DrawOptions options = seen.options(row);
    for (; attempts > 0 && !is_over_ && seen.draw.token != wanted; --attempts, ++options.attempt) {
      seen.draw = baseline_->draw(plain_, row.logits(), options);
    }
    return seen;
  }

  Random random_;
  ToyModel model_;
  Verification mode_;
  Sampler* tested_;
  Sampler* baseline_;
  Sequence ours_;
  Sequence plain_;
  bool is_over_ = false;
};

std::string fault_of(int seed, Verification mode, Sampler& tested, Sampler& baseline) {
  Case given = random_case(seed, {.max_vocab = seed % 10 == 0 ? kWidestDraftRow : 300, .steps = 0});
  // Block verification tosses XTC's coin afresh, and a replay could not follow it.
  float& xtc = given.settings.xtc_probability;
  if (mode == Verification::block) xtc = std::ceil(xtc);
  const std::string found = TwoTexts(given, mode, tested, baseline).fault();
  return found.empty() ? "" : given.describe() + "; " + found;
}

TEST_P(BackendSuite, SharedNoiseGivesThePlainText) {
  Sampler tested = sampler_for(kWidestDraftRow);
  Sampler baseline = baseline_for(kWidestDraftRow);
  expect_no_fault(cases(600), [&](int seed) {
    return fault_of(seed, Verification::shared_noise, tested, baseline);
  });
}

TEST_P(BackendSuite, BlockVerificationGivesWhatPlainDecodingCould) {
  Sampler tested = sampler_for(kWidestDraftRow);
  Sampler baseline = baseline_for(kWidestDraftRow);
  expect_no_fault(cases(400),
                  [&](int seed) { return fault_of(seed, Verification::block, tested, baseline); });
}

}  // namespace
}  // namespace tokendraw::test
