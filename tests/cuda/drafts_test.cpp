// Batches of drafts that are proposed and verified on the device, against the CPU.
#include <algorithm>
#include <numeric>

#include "cuda/backend.h"
#include "suite/backend_suite.h"
#include "support/drafting.h"
#include "tokendraw/plan.h"

namespace tokendraw::test {
namespace {

constexpr int kLongest = 4;
constexpr int kOutputs = kLongest + 1;
constexpr int kTop = ScoredDraft::kTop;

// The arrays of a DeviceDrafts, on the host.
struct Packed {
  Packed(const std::vector<ScoredDraft>& drafts, bool by_position)
      : tokens(drafts.size() * kLongest, kNoToken),
        parents(tokens.size()),
        sets(tokens.size() * kSetSize, Candidate{kNoToken}) {
    for (std::size_t s = 0; s < drafts.size(); ++s) {
      const auto& [guess, rows] = std::tie(drafts[s].guess, drafts[s].rows);
      first_rows.push_back(static_cast<int>(logits.size() / drafts[s].row_stride));
      lengths.push_back(static_cast<int>(guess.tokens.size()));
      logits.insert(logits.end(), rows.values().begin(), rows.values().end());
      masks.insert(masks.end(), rows.mask.begin(), rows.mask.end());
      for (int i = 0; i < lengths.back(); ++i) {
        const std::size_t at = by_position ? i * drafts.size() + s : s * kLongest + i;
        tokens[at] = guess.tokens[i];
        parents[at] = guess.parent_of(i);
        sets[at * kSetSize] = {guess.tokens[i], 0, 1};
        if (!guess.sets.empty())
          std::copy_n(&guess.sets[i * kSetSize], kSetSize, &sets[at * kSetSize]);
      }
    }
  }

  std::vector<Token> tokens;
  std::vector<std::int32_t> parents;
  std::vector<Candidate> sets;
  std::vector<std::int32_t> lengths;
  std::vector<std::int32_t> first_rows;
  std::vector<float> logits;
  std::vector<std::uint32_t> masks;
};

// Sequences with their own requests, in a planned sampler on the device and on the CPU.
class DraftedBatch {
 public:
  DraftedBatch(std::uint64_t seed, int n_vocab, int size, Verification mode)
      : random_(seed),
        mode_(mode),
        model_(random_, n_vocab),
        target_(Request({}, n_vocab), {.sequences = size,
                                       .draft_length = kLongest,
                                       .verification = mode,
                                       .set_size = kSetSize,
                                       .context = 1,
                                       .sampler = {.backend = kBackend}}),
        cpu_(n_vocab),
        slots_(size) {
    std::iota(slots_.begin(), slots_.end(), 0);
    random_.shuffle(slots_);
    for (const int slot : slots_) {
      Sequence& sequence = sequences_.emplace_back(
          Request(random_settings(random_, n_vocab, 4), n_vocab), SequenceOptions{.capacity = 100});
      sequence.accept_prompt(random_history(random_, random_.pick({0, 9, 60}), 4, true));
      target_.device().join(slot, sequence);
    }
  }

  void round() {
    const LogProbs logprobs = random_.pick({LogProbs::none, LogProbs::raw, LogProbs::final});
    std::vector<ScoredDraft> drafts;
    drafts.reserve(sequences_.size());
    for (const Sequence& sequence : sequences_) {
      drafts.emplace_back(model_, sequence,
                          guess(random_, cpu_, model_, sequence, random_.below(kOutputs), mode_),
                          logprobs);
    }
    const bool by_position = random_.chance(0.5);
    const Packed packed(drafts, by_position);
    const DeviceArray slots(slots_), lengths(packed.lengths), tokens(packed.tokens),
        parents(packed.parents), first_rows(packed.first_rows);
    const DeviceArray sets(packed.sets);
    const DeviceArray logits(packed.logits);
    const DeviceArray masks(packed.masks);
    const DeviceArray<Verdict> verdicts(drafts.size());
    const DeviceArray<Token> new_tokens(drafts.size() * kOutputs);
    const DeviceArray<Candidate> tops(new_tokens.size() * kTop);
    const bool is_block = mode_ == Verification::block;
    target_.verify({.n_sequences = static_cast<int>(drafts.size()),
                    .slots = slots.data(),
                    .draft_length = kLongest,
                    .lengths = lengths.data(),
                    .tokens = tokens.data(),
                    .parents = is_block ? nullptr : parents.data(),
                    .sets = is_block ? sets.data() : nullptr,
                    .set_size = kSetSize,
                    .by_position = by_position,
                    .logits = logits.data(),
                    .row_stride = drafts[0].row_stride,
                    .first_rows = first_rows.data(),
                    .masks = masks.data(),
                    .mask_stride = drafts[0].mask_stride,
                    .logprobs = logprobs,
                    .verdicts = verdicts.data(),
                    .new_tokens = new_tokens.data(),
                    .draws = target_.draws().data(),
                    .top = logprobs != LogProbs::none ? tops.data() : nullptr,
                    .top_size = kTop});
    compare(drafts, verdicts.read(), new_tokens.read(), tops.read());
  }

  // One step of a drafter.
  void propose_once() {
    std::vector<float> values;
    for (const Sequence& sequence : sequences_) {
      std::ranges::copy(model_.after(sequence).values(), std::back_inserter(values));
    }
    const DeviceArray logits(values);
    const DeviceArray slots(slots_);
    const int n_drafted = random_.below(2);
    target_.propose({.logits = logits.data(),
                     .n_rows = static_cast<int>(slots_.size()),
                     .slots = slots.data(),
                     .draws = target_.draws().data(),
                     .kept = target_.sets().data(),
                     .kept_size = kSetSize},
                    n_drafted);
    const std::vector<Draw> draws = fetched(target_.draws());
    const std::vector<Candidate> sets = fetched(target_.sets());
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      std::vector<Candidate> set(kSetSize);
      const Draw draw = propose(cpu_, sequences_[i], model_.after(sequences_[i]).values(),
                                {.kept = set}, n_drafted);
      ASSERT_EQ(difference({&draws[i], 1}, {&draw, 1}), "");
      if (draw.status != Status::ok) continue;
      ASSERT_EQ(difference({&sets[i * kSetSize], kSetSize}, set), "");
    }
  }

 private:
  template <class T>
  static std::vector<T> fetched(std::span<T> device) {
    std::vector<T> values(device.size());
    device_copy(values.data(), device.data(), device.size_bytes());
    return values;
  }

  void compare(std::vector<ScoredDraft>& drafts, const std::vector<Verdict>& verdicts,
               const std::vector<Token>& new_tokens, const std::vector<Candidate>& tops) {
    const std::vector<Draw> draws = fetched(target_.draws());
    for (std::size_t i = 0; i < drafts.size(); ++i) {
      ScoredDraft actual = drafts[i];
      std::copy_n(&draws[i * kOutputs], actual.draws.size(), actual.draws.begin());
      std::copy_n(&tops[i * kOutputs * kTop], actual.tops.size(), actual.tops.begin());
      const Verdict verdict = verify(cpu_, drafts[i].draft(sequences_[i]), mode_);
      ASSERT_EQ(difference(verdicts[i], actual, verdict, drafts[i]), "") << "sequence " << i;

      const auto history = sequences_[i].history();
      std::vector<Token> expected(history.end() - n_new(verdict), history.end());
      expected.resize(kOutputs, kNoToken);
      EXPECT_TRUE(std::ranges::equal(std::span(&new_tokens[i * kOutputs], kOutputs), expected));
      EXPECT_TRUE(std::ranges::equal(target_.device().read(slots_[i]).history(), history));
    }
  }

  Random random_;
  Verification mode_;
  ToyModel model_;
  PlannedSampler target_;
  Sampler cpu_;
  std::vector<std::int32_t> slots_;
  std::vector<Sequence> sequences_;
};

TEST(DeviceDrafts, RaggedBatchesEndAsOnTheCpu) {
  for (int seed = 0; seed < 2 + scaled(80 * kEffort) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const auto mode = seed % 2 == 0 ? Verification::block : Verification::shared_noise;
    DraftedBatch batch(seed, seed % 3 == 2 ? 20'000 : 200 + seed, 4, mode);
    for (int round = 0; round < 4 && !HasFailure(); ++round) {
      batch.round();
      if (mode == Verification::block) batch.propose_once();
    }
  }
}

TEST(DeviceDrafts, TakeMoreSequencesThanRunAtOnce) {
  DraftedBatch(1, 9, 258, Verification::shared_noise).round();
}

TEST(DeviceDrafts, ABadDraftFailsAlone) {
  using enum Status;
  const Request greedy({.temperature = 0}, 3);
  std::vector<float> values;
  for (int row = 0; row < 5 * 3; ++row) values.insert(values.end(), {0, row == 4 ? kNaN : 1, 2});
  const DeviceArray logits(values);
  const DeviceArray tokens(std::vector<Token>{2, 2, 2, 2, 2, 2, 2, 77, 2, 2});
  const DeviceArray<Verdict> verdicts(5);
  for (const Verification mode : {Verification::shared_noise, Verification::block}) {
    PlannedSampler target(greedy, {.sequences = 5,
                                   .draft_length = 2,
                                   .verification = mode,
                                   .context = 8,
                                   .sampler = {.backend = kBackend}});
    target.device().join(2, Sequence(greedy, {.capacity = 2}));
    target.device().leave(4);
    target.verify({.n_sequences = 5,
                   .draft_length = 2,
                   .tokens = tokens.data(),
                   .logits = logits.data(),
                   .verdicts = verdicts.data()});
    std::vector<std::pair<Status, int>> ends;
    for (const Verdict& verdict : verdicts.read())
      ends.emplace_back(verdict.status, n_new(verdict));
    const auto foreign_token =
        mode == Verification::block ? std::pair(bad_draft, 0) : std::pair(ok, 2);
    EXPECT_EQ(ends, (decltype(ends){
                        {ok, 3}, {nan, 1}, {history_full, 2}, foreign_token, {no_sequence, 0}}));
    for (int slot = 0; slot < 4; ++slot) {
      EXPECT_EQ(std::ssize(target.device().read(slot).history()), ends[slot].second);
    }
  }
}

}  // namespace
}  // namespace tokendraw::test
