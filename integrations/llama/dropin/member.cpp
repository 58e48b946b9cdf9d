#include "dropin/member.h"

#include <algorithm>
#include <random>

#include "adapter/host.h"
#include "dropin/models.h"

namespace tokendraw::dropin {
namespace {

std::uint32_t random_seed() {
  thread_local std::mt19937 generator{std::random_device()()};
  return generator() % LLAMA_DEFAULT_SEED;
}

}  // namespace

Member::Member(std::shared_ptr<const Step> step)
    : step_(std::move(step)), run_(step_), state_{random_seed()} {}

std::uint32_t Member::seed() const {
  const std::uint32_t given = run_.seed();
  return given == LLAMA_DEFAULT_SEED ? state_.random_seed : given;
}

void Member::join(Run run, Place place) {
  run_ = std::move(run);
  place_ = place;
}

void Member::accept(llama_token token) {
  if (token < 0 || token >= kMaxVocabulary) return;
  // A server never resets the sampler of a draft model that it verifies by rejection.
  if (state_.history.size() == kMaxHistory) {
    state_.history.erase(state_.history.begin(), state_.history.begin() + kMaxHistory / 2);
    ++state_.laps;
  }
  state_.history.push_back(token);
  state_.id_limit = std::max(state_.id_limit, token + 1);
}

llama::Track& Member::current_track() {
  const State& source = place_.historian != nullptr ? place_.historian->state_ : state_;
  const std::pair which_history(source.random_seed, source.laps);
  const Token id_limit = std::max({state_.id_limit, source.id_limit, 1});
  std::optional<llama::Track>& track = state_.track;
  if (!track || state_.tracked != run_ || state_.tracked_history != which_history ||
      track->request().n_vocab() < id_limit) {
    const std::int32_t told = run_.n_vocab() > 0 ? run_.n_vocab() : largest_vocabulary();
    track.emplace(
        Sequence(run_.request(std::max(told, id_limit), seed()), {.stream = source.laps}));
    state_.tracked = run_;
    state_.tracked_history = which_history;
  }
  track->catch_up(source.history);
  return *track;
}

void Member::apply(llama_token_data_array& candidates) {
  if (!place_.ends_run || run_.is_off() || candidates.size == 0) return;
  if (run_.selects()) candidates.selected = 0;
  llama::Host& host = llama::Host::of_this_thread();
  host.read(candidates, &current_track());
  state_.id_limit = std::max(state_.id_limit, host.id_limit());
  host.apply(current_track(), candidates, run_.selects());
  // llama.cpp's mirostat learns as it draws, and its adaptive-p when the drawn token is accepted.
  if (state_.track->request().settings().mirostat != 0) split::learn_now(state_.track->sequence());
}

void Member::reset() { state_ = {random_seed()}; }

std::unique_ptr<llama::Part> Member::clone() const {
  auto copy = std::make_unique<Member>(step_);
  copy->state_ = state_;
  return copy;
}

void Member::copy_state(const Part& source) { state_ = static_cast<const Member&>(source).state_; }

bool Member::attach(ggml_backend_buffer_type_t buffer_type, int outputs) {
  // A chain does not apply a member that is in its graph. So one that is alone in its run goes in
  // only if the graph does all of its work.
  const bool alone = place_.ends_run;
  if (!place_.starts_chain || largest_vocabulary() == 0) return false;
  if (alone && (run_.selects() || step_->stage == Stage::temperature)) return false;
  graph_ = std::make_unique<llama::Graph>(
      current_track().request(), buffer_type,
      llama::GraphOptions{.outputs = outputs, .host_follows = !alone});
  return !graph_->stages().empty();
}

void Member::build(ggml_context* context, ggml_cgraph* graph, llama_sampler_data& row) {
  graph_->build(context, graph, row);
}

void Member::set_input() { graph_->set_input(current_track().sequence()); }

}  // namespace tokendraw::dropin
