#include "dropin/member.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>

#include "adapter/host.h"
#include "dropin/models.h"
#include "dropin/step.h"

namespace tokendraw::dropin {
namespace {

// It keeps no generator, which a forked process would inherit.
std::uint32_t random_seed() {
  std::uint32_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0) throw Error("seed: the system gives no random bytes");
  return bits % LLAMA_DEFAULT_SEED;
}

std::uint64_t new_history_id() {
  static std::atomic<std::uint64_t> next = 0;
  return next++;
}

// Different prompts all but never give the same best logit to the bit. Unlike the rest of the row,
// it is still there after a graph has narrowed the row. A hidden state's first element serves as
// well.
std::uint32_t key_of(const Logits& row) {
  const auto* values = static_cast<const float*>(row.data);
  if (row.head != nullptr) return std::bit_cast<std::uint32_t>(values[0]);
  float best = -INFINITY;
  for (std::size_t i = 0; i < row.size; ++i) best = std::max(best, values[i * row.stride]);
  return std::bit_cast<std::uint32_t>(best);
}

}  // namespace

Member::Member(std::shared_ptr<const Call> call)
    : call_(std::move(call)), segment_(call_), state_{new_history_id()} {}

std::uint32_t Member::seed() {
  const std::uint32_t given = segment_.seed().value_or(0);
  if (given != LLAMA_DEFAULT_SEED) return given;
  if (!state_.random_seed) state_.random_seed = random_seed();
  return *state_.random_seed;
}

void Member::join(Segment segment, Place place) {
  segment_ = std::move(segment);
  place_ = place;
}

void Member::accept(llama_token token) {
  if (token < 0 || token >= kMaxVocabulary) return;
  // A server never resets the sampler of a draft model that it verifies by rejection.
  if (state_.history.size() == kMaxHistory) {
    state_.history.erase(state_.history.begin(), state_.history.begin() + kMaxHistory / 2);
    state_.history_id = new_history_id();
    ++state_.laps;
  }
  state_.history.push_back(token);
  state_.id_limit = std::max(state_.id_limit, token + 1);
}

const Member::State& Member::historian_state() const {
  return place_.historian != nullptr ? place_.historian->state_ : state_;
}

llama::Track& Member::current_track() {
  const State& source = historian_state();
  const Token id_limit = std::max({state_.id_limit, source.id_limit, 1});
  std::optional<llama::Track>& track = state_.track;
  if (!track || state_.tracked != segment_ || state_.tracked_history != source.history_id ||
      track->request().n_vocab() < id_limit) {
    const std::int32_t told = segment_.n_vocab() > 0 ? segment_.n_vocab() : largest_vocabulary();
    track.emplace(Sequence(segment_.request(std::max(told, id_limit))));
    state_.tracked = segment_;
    state_.tracked_history = source.history_id;
    // llama.cpp's own stages treat the prompt as they treat the output, but min_tokens does not.
    if (segment_.whole() != nullptr) {
      const std::size_t size = source.history.size();
      state_.prompt_size = std::min(state_.prompt_size.value_or(size), size);
      track->sequence().accept_prompt(std::span(source.history).first(*state_.prompt_size));
    }
  }
  track->catch_up(source.history);
  return *track;
}

// Many programs never give their sampler the prompt. One seed would then send all their prompts
// down the same path, so the model's first row tells the prompts apart instead.
std::uint32_t Member::stream_for(const Logits& row) {
  const State& source = historian_state();
  if (!state_.prompt_key) {
    state_.prompt_key = source.history.empty() && reads_logits() ? key_of(row) : 0;
  }
  return *state_.prompt_key + (place_.stream << 16) + source.laps;
}

void Member::apply(llama_token_data_array& candidates) {
  if (!place_.ends_segment || segment_.is_off() || candidates.size == 0) return;
  if (segment_.selects()) candidates.selected = 0;
  llama::Host& host = llama::Host::of_this_thread();
  llama::DeferredRow* deferred = deferred_row_of(candidates);
  const Logits row = deferred != nullptr ? deferred->row : llama::row_of(candidates);
  state_.id_limit =
      std::max(state_.id_limit, deferred != nullptr ? static_cast<Token>(candidates.size)
                                                    : llama::id_limit_of(candidates));
  llama::Track& track = current_track();
  if (segment_.seed()) track.sequence().set_seed(seed(), stream_for(row));
  host.apply(track, candidates, segment_.selects(), {}, deferred);
  // llama.cpp's mirostat learns as it draws, and its adaptive-p when the drawn token is accepted.
  if (track.request().settings().mirostat != 0) split::learn_now(track.sequence());
}

void Member::reset() { state_ = {new_history_id()}; }

std::unique_ptr<llama::ChainMember> Member::clone() const {
  auto copy = std::make_unique<Member>(call_);
  copy->copy_state(*this);
  return copy;
}

void Member::copy_state(const ChainMember& source) {
  const auto& member = static_cast<const Member&>(source);
  state_ = member.state_;
  survivors_ = member.survivors_;
}

bool Member::attach(ggml_backend_buffer_type_t buffer_type, int outputs) {
  // A chain does not apply a member that is in its graph. So one that is alone in its segment goes
  // in only if the graph does all of its work.
  const bool alone = place_.ends_segment;
  if (!place_.starts_chain || largest_vocabulary() == 0) return false;
  if (alone && (segment_.selects() || call_->stage == Stage::temperature)) return false;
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
