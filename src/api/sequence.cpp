#include <random>
#include <string>
#include <utility>

#include "api/checks.h"
#include "backend/cpu/kernel.h"
#include "backend/sequence_impl.h"

namespace tokendraw {
namespace {

constexpr i32 kUsualCapacity = 4096;
constexpr u64 kRandomSeed = 0xFFFFFFFF;

// No more than malloc gives anyway: glibc often cannot reuse a freed block for a stricter request
// of the same size, and takes fresh pages for each clone.
constexpr std::size_t kAlignment = alignof(std::max_align_t);

void give_seed(Sequence::Impl& sequence, std::optional<u64> seed) {
  sequence.state.seed = seed.value_or(kRandomSeed);
  sequence.has_seed = sequence.state.seed != kRandomSeed;
}

// Gives `state` fresh memory for its capacity, with nothing counted yet.
Buffer allocate(SequenceState& state, const StateNeeds& needs) {
  Buffer memory(Sequence::Impl::bytes_for(needs, state.capacity), kAlignment);
  Arena arena(memory.data());
  state.place(arena, needs);
  std::fill(memory.data() + state.repeats_offset, memory.data() + state.tables_offset,
            std::byte{0});
  return memory;
}

// Comes before the output so far becomes part of the prompt.
void start_turn(SequenceState& state) {
  SoloTeam team;
  state.counts.roll_back(team, state.history, 0);
  if (state.steering != nullptr) state.steering->thinking.start_turn(state.history.length);
}

// Adds tokens to the history, or throws and changes nothing. They may lie in the history's own
// memory.
void append(Sequence::Impl& sequence, std::span<const Token> tokens, bool is_output) {
  SequenceState& state = sequence.state;
  const i32 n_vocab = sequence.program().n_vocab;
  sequence.require_room(tokens.size());
  const auto [hash, largest] =
      cpu::kernels()[0].digest(tokens, state.n_forgotten + state.history.length);
  if (largest >= static_cast<u32>(n_vocab)) check_tokens("history", tokens, n_vocab);
  const Buffer old = sequence.reserve(tokens.size());
  if (is_output) {
    state.learn_from(tokens.front());
  } else if (state.history.length > state.history.prompt) {
    start_turn(state);
  }
  state.drawn = kNoToken;
  memmove(state.history.tokens + state.history.length, tokens.data(), tokens.size_bytes());
  state.history.length += static_cast<i32>(tokens.size());
  state.hash += hash;
  if (!is_output) state.history.prompt = state.history.length;
  state.follow_history();
}

}  // namespace

std::size_t Sequence::Impl::bytes_for(const StateNeeds& needs, i32 capacity) {
  Arena measure;
  SequenceState state;
  state.capacity = capacity;
  state.place(measure, needs);
  return measure.size();
}

// It is below 2^32 - 1, so that any host can store it and give it back. A random_device keeps no
// state that a forked process would repeat.
u64 random_seed() {
  thread_local std::random_device device;
  return device() % kRandomSeed;
}

void Sequence::Impl::require_room(std::size_t extra) const {
  const std::size_t wanted = static_cast<std::size_t>(state.history.length) + extra;
  if (wanted <= kMaxHistory) return;
  throw Error("history: " + std::to_string(wanted) + " tokens are more than the limit of " +
              std::to_string(kMaxHistory));
}

Buffer Sequence::Impl::reserve(std::size_t extra) {
  const std::size_t wanted = static_cast<std::size_t>(state.history.length) + extra;
  if (wanted <= static_cast<std::size_t>(state.capacity)) return {};
  require_room(extra);
  SequenceState grown = state;
  grown.capacity =
      lesser(greater(static_cast<i32>(wanted + wanted / 4), state.capacity * 2), kMaxHistory);
  grown.counts = {};
  grown.dry_repeats = {};
  grown.dry_longest = {};
  grown.breaker_starts = {};
  grown.ngram_repeats = {};
  Buffer larger = allocate(grown, request.impl().needs);
  std::copy_n(state.history.tokens, state.history.length, grown.history.tokens);
  std::copy_n(state.undo, state.n_undo, grown.undo);
  if (state.steering != nullptr) *grown.steering = *state.steering;
  grown.watermark.forget();
  grown.watermark.follow(grown.history.tokens, grown.history.length);
  state = grown;
  return std::exchange(memory, std::move(larger));
}

Sequence::Sequence(Request request, const SequenceOptions& options) {
  SequenceState state;
  state.stream = options.stream;
  state.capacity = within("capacity", options.capacity.value_or(kUsualCapacity), 0, kMaxHistory);
  state.feedback = request.impl().first_feedback;
  state.watermark = request.impl().watermark;
  Buffer memory = allocate(state, request.impl().needs);
  if (state.steering != nullptr)
    *state.steering = {.tables = tables_of(request),
                       .can_rewind = options.can_rewind && tables_of(request).has_phrases()};
  state.follow_history();
  impl_ = std::make_unique<Impl>(Impl{std::move(request), std::move(memory), state});
  impl_->capacity_was_given = options.capacity.has_value();
  impl_->can_rewind = options.can_rewind;
  give_seed(*impl_, options.seed ? options.seed : impl_->request.settings().seed);
}

Sequence::Sequence(const Sequence& other) {
  const Impl& from = *other.impl_;
  impl_ =
      std::make_unique<Impl>(Impl{from.request, Buffer(from.memory.size(), kAlignment), from.state,
                                  from.has_seed, from.capacity_was_given, from.can_rewind});
  SequenceState& state = impl_->state;
  Arena arena(impl_->memory.data());
  state.place(arena, from.request.impl().needs);
  state.each_live_range([&](std::size_t offset, std::size_t bytes) {
    memcpy(impl_->memory.data() + offset, from.memory.data() + offset, bytes);
  });
}

Sequence& Sequence::operator=(const Sequence& other) {
  if (this != &other) *this = Sequence(other);
  return *this;
}

Sequence::Sequence(Sequence&& other) noexcept = default;
Sequence& Sequence::operator=(Sequence&& other) noexcept = default;
Sequence::~Sequence() = default;

void Sequence::accept_prompt(std::span<const Token> tokens) {
  if (!tokens.empty()) append(*impl_, tokens, /*is_output=*/false);
}

void Sequence::accept(Token token) {
  check_tokens("history", {&token, 1}, impl_->program().n_vocab);
  impl_->reserve(1);
  impl_->state.accept(token);
}

void Sequence::accept(std::span<const Token> tokens) {
  if (!tokens.empty()) append(*impl_, tokens, /*is_output=*/true);
}

void Sequence::follow(std::span<const Token> tokens) {
  const auto [ours, theirs] = std::ranges::mismatch(history(), tokens);
  const auto n_wrong = static_cast<i32>(history().end() - ours);
  const std::span news(theirs, tokens.end());
  // All that can fail comes before the roll-back.
  check_tokens("history", news, request().n_vocab());
  const Buffer old = impl_->reserve(news.size() - lesser<std::size_t>(news.size(), n_wrong));
  roll_back(n_wrong);
  accept(news);
}

void Sequence::roll_back(std::int32_t count) {
  SequenceState& state = impl_->state;
  within("roll_back", count, 0, state.history.length);
  if (!state.can_roll_back_to(state.history.length - count)) {
    throw Error("roll_back: the stages would need tokens that were forgotten on a device");
  }
  SoloTeam team;
  if (count > 0) state.roll_back_to(team, state.history.length - count);
}

void Sequence::set_seed(std::uint64_t seed, std::uint32_t stream) {
  give_seed(*impl_, seed);
  impl_->state.stream = stream;
}

const Request& Sequence::request() const { return impl_->request; }
const Request& Sequence::active_request() const {
  return impl_->state.phase() > 0 ? *request().post_thinking() : request();
}
bool Sequence::can_rewind() const { return impl_->can_rewind; }

std::int32_t Sequence::n_held() const {
  const SequenceState& state = impl_->state;
  return state.can_rewind() ? state.history.length - state.steering->rewinds.settled : 0;
}

std::int32_t Sequence::loop_period() const {
  const Request::Impl& active = impl_->active();
  const History& history = impl_->state.history;
  if (active.loops.longest == 0 || history.length == 0) return 0;
  const bool has_stopped =
      std::ranges::binary_search(active.stop_tokens, history.tokens[history.length - 1]);
  SoloTeam team;
  return active.loops.period_at(team, history, history.length - (has_stopped ? 1 : 0));
}

bool Sequence::is_thinking() const {
  const SequenceState& state = impl_->state;
  return state.steering != nullptr && state.steering->is_thinking(state.history);
}

std::uint64_t Sequence::seed() const {
  impl_->settle_seed();
  return impl_->state.seed;
}

std::uint32_t Sequence::stream() const { return impl_->state.stream; }
std::int32_t Sequence::capacity() const { return impl_->state.capacity; }
std::int32_t Sequence::prompt_size() const { return greater(impl_->state.history.prompt, 0); }
Route Sequence::last_route() const { return impl_->state.last_route; }
std::int32_t Sequence::n_forgotten() const { return impl_->state.n_forgotten; }

std::span<const Token> Sequence::history() const {
  const History& history = impl_->state.history;
  return {history.tokens, static_cast<std::size_t>(history.length)};
}

}  // namespace tokendraw
