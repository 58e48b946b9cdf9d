#include "support/conformance.h"

#include <algorithm>
#include <sstream>

#include "reference/reference.h"
#include "support/observation.h"
#include "tokendraw/schema.h"

namespace tokendraw::test {
namespace {

using reference::Live;
using reference::Survivors;

constexpr double kTotalVariation = 1e-6;
constexpr double kEdge = 2e-6;  // how near a threshold, relatively, a token is on the edge
// Dynamic temperature, smoothing and what sequences learn are computed, and so rounded.
constexpr double kComputedEdge = 1e-4;

struct Departure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (holds) return;
  std::ostringstream text;
  text.precision(9);
  (text << ... << parts);
  throw Departure(text.str());
}

bool close(double actual, double expected, double tolerance) {
  if (expected < -1e37) return actual < -1e36;  // either may have saturated
  return std::abs(actual - expected) <= tolerance * (1 + std::abs(expected));
}

class StepCheck {
 public:
  StepCheck(reference::State& state, Sampler& sampler, Sequence& sequence, const Row& row)
      : state_(state), sampler_(sampler), sequence_(sequence), row_(row) {}

  // Accepts the token on both sides, if there is one.
  void run(std::string& place) {
    const auto stages = sequence_.request().stages();
    auto done = static_cast<int>(std::ranges::count_if(
        stages, [](Stage stage) { return info_of(stage).position == Position::first; }));
    place = "the bans";
    if (!check_bans(done)) return;
    Survivors before_last = survivors_;
    for (const Stage stage : stages.subspan(done)) {
      place = name_of(stage);
      before_last = survivors_;
      check_stage(stage, ++done);
    }
    place = "the outputs";
    check_raw_logprobs();
    const Token token = check_final_outputs();
    sequence_.accept(token);
    state_.history.push_back(token);
    learn(state_, before_last.probabilities()[rank_of(before_last, token)],
          survivors_.probabilities()[rank_of(survivors_, token)]);
  }

 private:
  static std::size_t rank_of(const Survivors& survivors, Token token) {
    const auto found = std::ranges::find(survivors.ranked, token, &Live::id);
    require(found != survivors.ranked.end(), "drew ", token, ", which is not kept");
    return found - survivors.ranked.begin();
  }

  Status draw_through(int n_stages) {
    kept_.resize(state_.n_vocab);
    const Draw draw = sampler_.draw(sequence_, row_.logits(),
                                    {.mask = row_.mask, .last_stage = n_stages, .kept = kept_});
    kept_.resize(draw.n_kept);
    return draw.status;
  }

  bool check_bans(int n_stages) {
    std::vector<float> logits = row_.values();
    apply_bans(state_, row_.mask, logits);
    Status expected = Status::nan;
    if (std::ranges::none_of(logits, [](float logit) { return std::isnan(logit); })) {
      survivors_ = Survivors::of(logits);
      expected = survivors_.ranked.empty() ? Status::no_candidate : Status::ok;
    }
    const Draw whole = sampler_.draw(sequence_, row_.logits(), {.mask = row_.mask});
    require(whole.status == expected, name_of(whole.status), ", not ", name_of(expected));
    require(expected == Status::ok || whole.token == kNoToken, "a failed row has a token");
    if (expected != Status::ok) return false;
    draw_through(n_stages);
    check_distribution();
    return true;
  }

  void check_stage(Stage stage, int n_stages) {
    const bool is_edit = info_of(stage).effect == Effect::sparse_edit;
    if (is_edit && rounded_) adopt_logits();
    const Status status = draw_through(n_stages);
    require(status == Status::ok, "status ", name_of(status));
    if (is_edit) {
      apply_edit(stage, state_, survivors_);
    } else if (const auto reshape = reference::definition_of(stage).reshape) {
      reshape(state_, survivors_);
      rounded_ = true;
    } else {
      check_cut(stage);
    }
    if (stage == Stage::temperature) {
      const double temperature = temperature_for(state_.settings, survivors_);
      if (temperature > 0) survivors_.temperature *= temperature;
      rounded_ = rounded_ || state_.settings.dynatemp_range > 0;
    }
    check_distribution();
  }

  // An edit sees f32 logits, and is exact from there on.
  void adopt_logits() {
    survivors_.temperature = 1;
    for (std::size_t i = 0; i < kept_.size(); ++i) survivors_.ranked[i].logit = kept_[i].logit;
    rounded_ = false;
  }

  void check_cut(Stage stage) {
    const double edge =
        rounded_ || info_of(stage).position == Position::last ? kComputedEdge : kEdge;
    // An exact hit must count as reached, so the strict lean stays below 1 where it can.
    const double strict = edge == kEdge ? 1 - 1e-9 : 1 + edge;
    std::vector<reference::Lean> leans{{1 - edge, edge}, {strict, -edge}};
    if (stage == Stage::typical_p) {
      leans.insert(leans.end(), {{1 - edge, -edge}, {strict, edge}, {strict}, {strict, 0, true}});
    }
    if (stage == Stage::xtc) leans.push_back({.heads = false});

    std::vector<bool> is_kept(state_.n_vocab);
    for (const Candidate& candidate : kept_) is_kept.at(candidate.id) = true;
    const std::vector<Live> ranked = survivors_.ranked;
    std::vector<bool> explained(ranked.size());
    for (const reference::Lean lean : leans) {
      const std::vector<bool> keeps = cut(stage, state_, survivors_, lean);
      for (std::size_t i = 0; i < ranked.size(); ++i) {
        explained[i] = explained[i] || keeps[i] == is_kept[ranked[i].id];
      }
    }
    for (std::size_t i = 0; i < ranked.size(); ++i) {
      require(explained[i], is_kept[ranked[i].id] ? "kept" : "removed", " token ", ranked[i].id,
              " of rank ", i, ", keeping ", kept_.size(), " of ", ranked.size());
    }
    std::erase_if(survivors_.ranked, [&](const Live& live) { return !is_kept[live.id]; });
  }

  // Rounded logits may tie or swap where the exact ones nearly tie.
  void adopt_order() {
    std::vector<double> logit_of(state_.n_vocab, kNaN);
    for (const auto [id, logit] : survivors_.ranked) logit_of[id] = logit;
    for (std::size_t i = 0; i < kept_.size(); ++i) {
      const Live adopted{kept_[i].id, logit_of.at(kept_[i].id)};
      if (close(adopted.logit, survivors_.ranked[i].logit, kEdge)) survivors_.ranked[i] = adopted;
    }
  }

  void check_distribution() {
    const std::vector<Live>& ranked = survivors_.ranked;
    require(kept_.size() == ranked.size(), "kept ", kept_.size(), ", not ", ranked.size());
    if (rounded_) adopt_order();
    const std::vector<double> logprobs = survivors_.logprobs();
    double distance = 0;
    for (std::size_t i = 0; i < ranked.size(); ++i) {
      const Candidate& got = kept_[i];
      require(got.id == ranked[i].id, "rank ", i, " is token ", got.id, ", not ", ranked[i].id);
      distance += std::abs(got.probability - std::exp(logprobs[i])) / 2;
      require(std::isfinite(got.logprob), "rank ", i, " has logprob ", got.logprob);
      if (rounded_) continue;
      require(close(got.logprob, logprobs[i], 1e-6), "rank ", i, " has logprob ", got.logprob,
              ", not ", logprobs[i]);
      const float logit = survivors_.at_temperature(ranked[i].logit);
      require(got.logit == logit || (survivors_.temperature != 1 && close(got.logit, logit, 2e-7)),
              "token ", got.id, " has logit ", got.logit, ", not ", logit);
    }
    require(distance <= kTotalVariation, "the total variation is ", distance);
  }

  void check_raw_logprobs() {
    const auto& values = row_.values();
    if (std::ranges::any_of(values, [](float logit) { return std::isnan(logit); })) return;
    const Survivors raw = Survivors::of(values);
    const std::vector<double> logprobs = raw.logprobs();
    const Observation seen = observe(sampler_, sequence_, row_, {0, false, LogProbs::raw, 20});
    require(seen.top().size() == std::min<std::size_t>(20, raw.ranked.size()), "raw n_top");
    for (std::size_t i = 0; i < seen.top().size(); ++i) {
      const Candidate& got = seen.top()[i];
      require(got.id == raw.ranked[i].id && close(got.logprob, logprobs[i], 1e-6), "raw top ", i);
    }
    require(close(seen.draw.logprob, logprobs[rank_of(raw, seen.draw.token)], 1e-6), "raw logprob");
  }

  Token check_final_outputs() {
    const Observation seen = observe(sampler_, sequence_, row_, {0, true, LogProbs::final, 5});
    const Candidate& drawn = kept_[rank_of(survivors_, seen.draw.token)];
    require(drawn.probability > 0, "drew ", drawn.id, ", which has no probability");
    require(seen.draw.logprob == drawn.logprob, "final logprob");
    require(seen.top().size() == std::min<std::size_t>(5, kept_.size()), "final n_top");
    for (std::size_t i = 0; i < seen.top().size(); ++i) {
      const Candidate& got = seen.top()[i];
      require(got.id == kept_[i].id && got.logprob == kept_[i].logprob, "final top ", i);
    }
    std::vector<float> processed(state_.n_vocab, -kInf);
    for (const Candidate& candidate : kept_) processed[candidate.id] = candidate.logit;
    require(std::ranges::equal(seen.processed(), processed),
            "the processed row is not the kept set");
    return drawn.id;
  }

  reference::State& state_;
  Sampler& sampler_;
  Sequence& sequence_;
  const Row& row_;
  Survivors survivors_;
  bool rounded_ = false;         // whether the logits came from a computed transform
  std::vector<Candidate> kept_;  // the sampler's, after the latest stage
};

// The case lists every stage, if it has a list.
void check_stages_are_on(const Request& request) {
  for (const StageInfo& info : stage_infos()) {
    if (info.position == Position::first) continue;
    const Stage stage = info.stage;
    const bool runs = std::ranges::count(request.stages(), stage) > 0;
    const bool keeps_all = stage == Stage::top_k && request.settings().top_k >= request.n_vocab();
    const bool is_due = reference::is_on(stage, request.settings()) &&
                        !reference::is_skipped(stage, request.settings());
    require(keeps_all || runs == is_due, name_of(stage), runs ? " runs" : " does not run");
  }
}

}  // namespace

std::string departure_from_reference(const Case& given, Sampler& sampler) {
  reference::State state(given.settings, given.n_vocab, given.prompt, given.output);
  Sequence sequence = given.start();
  std::size_t step = 0;
  std::string place = "the request";
  try {
    check_stages_are_on(sequence.request());
    for (; step < given.rows.size(); ++step) {
      StepCheck(state, sampler, sequence, given.rows[step]).run(place);
    }
  } catch (const Departure& departure) {
    return given.describe() + "; step " + std::to_string(step) + ", " + place + ": " +
           departure.what();
  }
  return "";
}

}  // namespace tokendraw::test
