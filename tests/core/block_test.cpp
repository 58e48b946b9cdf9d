// Block verification keeps the target's distribution: exactly within a round, by enumeration, and
// over consecutive rounds, by goodness of fit.
#include <gtest/gtest.h>

#include <array>
#include <map>

#include "engine/verification/choose.h"
#include "engine/verification/round.h"
#include "support/fit.h"
#include "support/random.h"

namespace tokendraw::test {
namespace {

constexpr int kVocab = 3;
using Text = std::vector<Token>;
using Chances = std::array<double, kVocab>;
using Model = std::function<Chances(const Text&)>;

// Another distribution after each text. With `gaps`, some tokens are impossible.
Model random_model(std::uint64_t seed, bool gaps) {
  return [=](const Text& text) {
    std::uint64_t key = seed;
    for (const Token token : text) key = key * 5 + token + 1;
    Random random(key);
    Chances chances{random.unit() + 0.01, random.unit() + 0.01, random.unit() + 0.01};
    for (int i = gaps ? random.below(3) : 0; i > 0; --i) chances[random.below(kVocab)] = 0;
    const double total = chances[0] + chances[1] + chances[2];
    for (double& chance : chances) chance /= total;
    return chances;
  };
}

// Calls visit(text, chance) for every way in which the model extends `text` to `length`.
void each_text(const Model& model, Text text, std::size_t length, double chance,
               const std::function<void(const Text&, double)>& visit) {
  if (chance == 0) return;
  if (text.size() == length) return visit(text, chance);
  const Chances next = model(text);
  text.push_back(0);
  for (; text.back() < kVocab; ++text.back()) {
    each_text(model, text, length, chance * next[text.back()], visit);
  }
}

// Coins that fall as the bits of a script say, and multiply up the chance of doing so.
struct ScriptedCoins {
  static inline unsigned script = 0;
  static inline double chance = 1;

  static bool passes(double threshold, const Noise& /*noise*/) {
    const bool passed = (std::exchange(script, script >> 1) & 1) != 0;
    chance *= passed ? threshold : 1 - threshold;
    return passed;
  }
};

// Runs the library's round and overlap on one draft and one fall of the coins. Calls
// visit(new tokens, chance) for each token of the residual.
void each_ending(const Model& target, const DraftView& draft, unsigned script,
                 const std::function<void(const Text&, double)>& visit) {
  ScriptedCoins::script = script;
  ScriptedCoins::chance = 1;
  Text memory(draft.size + 1);
  SequenceState sequence{.capacity = draft.size + 1, .history = {memory.data()}};
  SoloTeam team;
  Finding finding;
  for (Round<ScriptedCoins> round(team, sequence, draft, &finding); ScriptedCoins::chance > 0;) {
    Text text(memory.begin(), memory.begin() + sequence.history.length);
    const Trial& trial = *round.trial();
    Chances last = target(text);
    std::vector<Key> keys;
    for (Token id = 0; id < kVocab; ++id) {
      if (last[id] > 0) keys.push_back(make_key(static_cast<float>(std::log(last[id])), id));
    }
    std::ranges::sort(keys, std::greater());
    ShortList row(team, {logit_of(keys[0]), {}}, keys.data(), static_cast<i32>(keys.size()));
    const Overlap overlap(team, trial, kVocab, survivors_of(row), row.weigher(),
                          row.reduce(MassReduction{row.weigher()}).mass);
    if (trial.kind == Trial::Kind::weigh) {
      finding = overlap.finding();
      round.advance(team, sequence, {Status::ok, trial.token});
      continue;
    }
    if (ScriptedCoins::script != 0) return;  // a shorter script covers this fall
    if (const double all = to_real(overlap.inside() + overlap.outside()); all > 0) {
      for (double& chance : last) chance *= trial.weight / all;
      for (i32 i = 0; i < overlap.size(); ++i) {
        if (overlap.id(i) != kNoToken) last[overlap.id(i)] = to_real(overlap.excess(i)) / all;
      }
    }
    for (text.push_back(0); text.back() < kVocab; ++text.back()) {
      visit(text, ScriptedCoins::chance * last[text.back()]);
    }
    return;
  }
}

struct Enumerated {
  double distance = 0;  // total variation from the target, over texts of the draft's length + 1
  double accepted = 0;
};

Enumerated enumerate(const Model& target, const Model& drafter, int length) {
  Enumerated result;
  std::map<Text, double> surplus;
  each_text(target, {}, length + 1, 1, [&](const Text& text, double p) { surplus[text] = -p; });
  each_text(drafter, {}, length, 1, [&](const Text& tokens, double drafted) {
    std::vector<Candidate> sets;
    for (int i = 0; i < length; ++i) {
      const Chances q = drafter({tokens.begin(), tokens.begin() + i});
      for (Token id = 0; id < kVocab; ++id) {
        sets.push_back(q[id] > 0 ? Candidate{id, 0, static_cast<float>(q[id])} : padding());
      }
    }
    const DraftView draft{.mode = Verification::block,
                          .size = length,
                          .set_size = kVocab,
                          .tokens = tokens.data(),
                          .sets = sets.data()};
    for (unsigned script = 0; script < 2U << length; ++script) {
      each_ending(target, draft, script, [&](const Text& made, double chance) {
        result.accepted += drafted * chance * static_cast<double>(made.size() - 1);
        each_text(target, made, length + 1, drafted * chance,
                  [&](const Text& text, double p) { surplus[text] += p; });
      });
    }
  });
  for (const auto& [text, p] : surplus) result.distance += std::abs(p) / 2;
  return result;
}

// What the token-by-token ratio test accepts.
double accepted_by_ratio(const Model& target, const Model& drafter, int length) {
  const Model least = [&](const Text& text) {
    Chances chances = target(text);
    std::ranges::transform(chances, drafter(text), chances.begin(), std::ranges::min);
    return chances;
  };
  double accepted = 0;
  for (int i = 1; i <= length; ++i) {
    each_text(least, {}, i, 1, [&](const Text&, double chance) { accepted += chance; });
  }
  return accepted;
}

TEST(Block, EveryDraftAndCoinAddUpToTheTarget) {
  for (int seed = 0; seed < 48; ++seed) {
    const int length = 1 + seed % 3;
    const Model target = random_model(seed, seed % 4 >= 2);
    const Model drafter = seed % 16 == 0 ? target : random_model(seed + 1000, seed % 2 == 1);
    const Enumerated found = enumerate(target, drafter, length);
    EXPECT_LT(found.distance, 1e-6) << seed;
    EXPECT_GT(found.accepted, accepted_by_ratio(target, drafter, length) - 1e-6) << seed;
  }
}

TEST(Block, AcceptsMoreThanTheRatioTest) {
  const Model target = [](const Text&) { return Chances{1. / 3, 2. / 3, 0}; };
  const Model drafter = [](const Text&) { return Chances{2. / 3, 1. / 3, 0}; };
  EXPECT_NEAR(accepted_by_ratio(target, drafter, 2), 10. / 9, 1e-9);
  EXPECT_NEAR(enumerate(target, drafter, 2).accepted, 11. / 9, 1e-6);
}

// ---- Consecutive rounds, through the public calls.

constexpr int kWide = 4;
constexpr int kLength = 4;
using Table = std::array<std::array<float, kWide>, kWide>;  // logits, by the last token
constexpr Table kTarget{
    {{0, 1.2F, 0.6F, -1}, {1, 0, 0.5F, 0.8F}, {-1, 0.3F, 0, 1}, {1, 0.2F, -1, 0}}};
constexpr Table kDrafter{
    {{1, 0.3F, 0.7F, 0}, {0, 1, 0.6F, -1}, {0.5F, 0, 1, 0.8F}, {0, 1, 0.1F, 0}}};

// Counts the texts that `extend` makes, over many seeds.
std::vector<int> count_texts(const Settings& settings, int first_seed,
                             const std::function<void(Sequence&)>& extend) {
  Sequence sequence(Request(settings, kWide), {.capacity = 16});
  sequence.accept_prompt(Text{0});
  std::vector<int> counts(1 << (2 * kLength));
  for (int i = 0; i < 40'000; ++i) {
    sequence.set_seed(first_seed + i);
    while (sequence.history().size() <= kLength) extend(sequence);
    int cell = 0;
    for (const Token token : sequence.history().first(kLength + 1)) cell = cell * kWide + token;
    ++counts[cell];
    sequence.roll_back(static_cast<int>(sequence.history().size()) - 1);
  }
  return counts;
}

double disagreement_with_plain(const Settings& settings, int set_size, bool reuses_noise = false) {
  constexpr int kDrafts = 3;
  Sampler sampler(kWide);
  const auto row = [](const Table& table, const Sequence& sequence) {
    return std::span<const float>(table[sequence.history().back()]);
  };
  std::vector<Candidate> sets(kDrafts * set_size);
  Text tokens(kDrafts);
  std::vector<float> logits((kDrafts + 1) * kWide);
  const auto round = [&](Sequence& sequence) {
    for (int i = 0; i <= kDrafts; ++i) {
      std::ranges::copy(row(kTarget, sequence), &logits[i * kWide]);
      if (i == kDrafts) break;
      const DrawOptions options{.kept = std::span(sets).subspan(i * set_size, set_size)};
      const Logits guessed = row(kDrafter, sequence);
      if (reuses_noise) {
        Sequence by_length(sequence.request(), {.capacity = 16, .seed = sequence.seed()});
        by_length.accept(Text(sequence.history().size()));
        tokens[i] = sampler.draw(by_length, guessed, options).token;
        sequence.accept(tokens[i]);
      } else {
        tokens[i] = propose(sampler, sequence, guessed, options, i).token;
      }
    }
    sequence.roll_back(kDrafts);
    verify(sampler, {.sequence = &sequence, .tokens = tokens, .sets = sets, .logits = logits},
           Verification::block);
  };
  const auto plain = [&](Sequence& sequence) { sampler.sample(sequence, row(kTarget, sequence)); };
  return disagreement(count_texts(settings, 0, round), count_texts(settings, 1'000'000, plain));
}

TEST(Block, ConsecutiveRoundsFitPlainDecoding) {
  const std::pair<Settings, int> cases[] = {
      {{}, kWide},
      {{.temperature = 0.7}, 2},
      {{.top_p = 0.9F, .repeat_penalty = 1.5F, .dry_multiplier = 1, .dry_allowed_length = 1}, 1},
      {{.top_k = 3, .presence_penalty = 0.5F}, 2},
      {{.xtc_probability = 0.5F, .xtc_threshold = 0.2F}, 3},
      {{.mirostat = 2, .mirostat_tau = 1.5F, .mirostat_eta = 1}, 2},
  };
  for (const auto& [settings, set_size] : cases) {
    EXPECT_LT(std::abs(disagreement_with_plain(settings, set_size)), kBound) << set_size;
  }
}

// Noise that follows the text's length comes again at the positions that a round gave up.
TEST(Block, TheFitSeesADrafterThatReusesItsNoise) {
  EXPECT_GT(disagreement_with_plain({}, kWide, true), kBound);
}

}  // namespace
}  // namespace tokendraw::test
