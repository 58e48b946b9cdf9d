#include "support/observation.h"

#include <algorithm>
#include <array>
#include <bit>
#include <sstream>

namespace tokendraw::test {
namespace {

constexpr float kGuard = -12345.678F;
constexpr Candidate kGuardCandidate{-77, kGuard, kGuard, kGuard};

template <class T>
std::span<T> before_guard(std::vector<T>& cells) {
  return {cells.data(), cells.size() - 1};
}

template <class T>
bool same_bits(const T& a, const T& b) {
  using Bits = std::array<std::uint32_t, sizeof(T) / 4>;
  return std::bit_cast<Bits>(a) == std::bit_cast<Bits>(b);
}

std::ostream& operator<<(std::ostream& out, const Candidate& c) {
  return out << "token " << c.id << " logit " << c.logit << " p " << c.probability << " logprob "
             << c.logprob;
}

std::ostream& operator<<(std::ostream& out, const Draw& draw) {
  return out << name_of(draw.status) << " token " << draw.token << " logprob " << draw.logprob
             << " n_kept " << draw.n_kept << " n_top " << draw.n_top;
}

template <class T>
std::string first_difference(const char* name, std::span<const T> a, std::span<const T> b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a, b, same_bits<T>);
  if (in_a == a.end() && in_b == b.end()) return "";
  if (a.size() != b.size()) return std::string(name) + " has another size";
  std::ostringstream text;
  text.precision(9);
  text << name << '[' << in_a - a.begin() << "] is " << *in_a << ", not " << *in_b;
  return text.str();
}

}  // namespace

Asked Asked::at_random(Random& random, std::int32_t n_vocab) {
  Asked asked{.kept = random.pick({0, 0, 1, 7, n_vocab / 2}),
              .processed = random.chance(0.2),
              .logprobs = random.pick({LogProbs::none, LogProbs::raw, LogProbs::final})};
  if (asked.logprobs != LogProbs::none) asked.top = random.pick({0, 1, 20, 20, n_vocab + 1});
  return asked;
}

Observation::Observation(const Asked& asked, std::int32_t n_vocab)
    : logprobs_(asked.logprobs),
      kept_(asked.kept + 1, kGuardCandidate),
      top_(asked.top + 1, kGuardCandidate),
      processed_(asked.processed ? n_vocab + 1 : 1, kGuard) {}

DrawOptions Observation::options(const Row& row) {
  return {.mask = row.mask,
          .kept = before_guard(kept_),
          .processed = before_guard(processed_),
          .logprobs = logprobs_,
          .top = before_guard(top_)};
}

std::span<const Candidate> Observation::kept() const {
  return {kept_.data(), std::min<std::size_t>(draw.n_kept, kept_.size() - 1)};
}

std::span<const Candidate> Observation::top() const {
  return {top_.data(), static_cast<std::size_t>(draw.n_top)};
}

std::span<const float> Observation::processed() const {
  return {processed_.data(), draw.status == Status::ok ? processed_.size() - 1 : 0};
}

bool Observation::guards_hold() const {
  return same_bits(kept_.back(), kGuardCandidate) && same_bits(top_.back(), kGuardCandidate) &&
         processed_.back() == kGuard;
}

Observation observe(Sampler& sampler, Sequence& sequence, const Row& row, const Asked& asked) {
  Observation seen(asked, sequence.request().n_vocab());
  seen.draw = sampler.draw(sequence, row.logits(), seen.options(row));
  return seen;
}

std::string difference(const Observation& actual, const Observation& expected) {
  if (!actual.guards_hold() || !expected.guards_hold()) return "a guard cell was overwritten";
  for (const std::string& found :
       {first_difference<Draw>("draw", {&actual.draw, 1}, {&expected.draw, 1}),
        first_difference("kept", actual.kept(), expected.kept()),
        first_difference("top", actual.top(), expected.top()),
        first_difference("processed", actual.processed(), expected.processed())}) {
    if (!found.empty()) return found;
  }
  return "";
}

std::string difference(std::span<const Draw> actual, std::span<const Draw> expected) {
  return first_difference("draws", actual, expected);
}

std::string difference(std::span<const Candidate> actual, std::span<const Candidate> expected) {
  return first_difference("candidates", actual, expected);
}

std::string difference(const Case& given, Sampler& actual, Sampler& expected) {
  Random random(given.seed);
  Sequence ours = given.start();
  Sequence theirs = given.start();
  for (std::size_t step = 0; step < given.rows.size(); ++step) {
    const Row& row = given.rows[step];
    // What is learnt comes from the last of these, so their order varies.
    std::vector<Asked> variants{Asked::everything(given.n_vocab),
                                Asked::at_random(random, given.n_vocab), Asked{}};
    random.shuffle(variants);
    std::optional<Draw> first;
    for (const Asked& asked : variants) {
      const Observation seen = observe(actual, ours, row, asked);
      std::string found = difference(seen, observe(expected, theirs, row, asked));
      if (!first) first = seen.draw;
      if (seen.draw.token != first->token || seen.draw.status != first->status) {
        found = "asking for outputs changed the token";
      }
      if (!found.empty()) return given.describe() + "; step " + std::to_string(step) + ": " + found;
    }
    if (first->status != Status::ok) continue;
    ours.accept(first->token);
    theirs.accept(first->token);
  }
  return "";
}

}  // namespace tokendraw::test
