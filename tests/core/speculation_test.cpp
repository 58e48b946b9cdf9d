// What verification reads and refuses, and what a plan holds a caller to.
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/drafting.h"
#include "tokendraw/plan.h"

namespace tokendraw::test {
namespace {

using testing::ElementsAre;

template <class Call>
void expect_refusal(const std::string& message, const Call& call) {
  EXPECT_THAT(call, testing::ThrowsMessage<Error>(testing::HasSubstr(message)));
}

const Request& greedy() {
  static const Request request({.temperature = 0}, 2);
  return request;
}

// Three rows that each prefer token 1.
const std::vector<float> kRows{0, 1, 0, 1, 0, 1};

TEST(SharedNoise, RowsAfterTheFirstRejectionAreNotRead) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const auto n_vocab = static_cast<int>(page / sizeof(float));
  void* memory = mmap(nullptr, 4 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_EQ(mprotect(memory, 2 * page, PROT_READ), 0);
  Sampler sampler(n_vocab);
  Sequence sequence(Request({.temperature = 0}, n_vocab));
  const std::vector<Token> tokens{0, 5, 0};
  verify(sampler, {.sequence = &sequence, .tokens = tokens, .logits = {memory, page, DType::f32}});
  EXPECT_THAT(sequence.history(), ElementsAre(0, 0));
  munmap(memory, 4 * page);
}

TEST(Verify, ADraftMayLieInAHistoryThatIsOutgrown) {
  constexpr int kFull = 9'000'000;  // so large that freeing it unmaps it
  Sampler sampler(2);
  Sequence sequence(greedy(), {.capacity = kFull});
  sequence.accept_prompt(std::vector<Token>(kFull, 1));
  const Draft draft{.sequence = &sequence, .tokens = sequence.history().last(2), .logits = kRows};
  EXPECT_EQ(verify(sampler, draft).n_accepted, 2);
}

TEST(Verify, AThreadedBatchEndsAsItsDraftsDoAlone) {
  constexpr int kVocab = 3000;
  Random random(1);
  const ToyModel model(random, kVocab);
  Sampler alone(kVocab);
  Sampler threaded(kVocab, {.threads = 3});
  for (const Verification mode : {Verification::shared_noise, Verification::block}) {
    std::vector<Sequence> sequences;
    std::vector<ScoredDraft> scored;
    for (int i = 0; i < 40; ++i) {
      const Sequence& made =
          sequences.emplace_back(Request(random_settings(random, kVocab, 4), kVocab));
      scored.emplace_back(model, made, guess(random, alone, model, made, i % 7, mode),
                          LogProbs::raw);
    }
    std::vector<Sequence> twins = sequences;
    std::vector<ScoredDraft> expected = scored;
    std::vector<Draft> drafts(scored.size());
    for (std::size_t i = 0; i < drafts.size(); ++i) drafts[i] = scored[i].draft(sequences[i]);
    verify(threaded, drafts, mode);
    for (std::size_t i = 0; i < drafts.size(); ++i) {
      const Verdict verdict = verify(alone, expected[i].draft(twins[i]), mode);
      EXPECT_EQ(difference(drafts[i].result, scored[i], verdict, expected[i]), "");
    }
  }
}

TEST(Verify, ASetThatIsNoDistributionOfItsTokenLeavesNoTrace) {
  Sampler sampler(2);
  Sequence sequence(greedy());
  const std::vector<Token> tokens{1, 1};
  for (const Candidate bad : {Candidate{0, 0, 1}, Candidate{1, 0, 0.9F}, Candidate{1, 0, kNaN},
                              Candidate{1, 0, -1}, Candidate{2, 0, 1}, Candidate{kNoToken}}) {
    const std::vector<Candidate> sets{{1, 0, 1}, bad};
    const Draft draft{.sequence = &sequence, .tokens = tokens, .sets = sets, .logits = kRows};
    EXPECT_EQ(verify(sampler, draft, Verification::block).status, Status::bad_draft);
    EXPECT_TRUE(sequence.history().empty());
  }
}

TEST(Verify, RefusesBadArguments) {
  Sampler sampler(2);
  Sequence sequence(greedy());
  const std::vector<Token> tokens{1, 1};
  const std::vector<std::int32_t> tree{-1, -1};
  const std::vector<std::int32_t> loop{-1, 1};
  const std::vector<Token> foreign{1, 2};
  const std::vector<std::uint32_t> masks(2);
  std::vector<Candidate> three(3);
  std::vector<Draw> draws(2);
  const auto refuses = [&](const char* message, Draft draft) {
    draft.sequence = &sequence;
    if (draft.tokens.empty()) draft.tokens = tokens;
    if (draft.logits.data == nullptr) draft.logits = kRows;
    const auto mode =
        draft.parents.data() == loop.data() ? Verification::shared_noise : Verification::block;
    expect_refusal(message, [&] { verify(sampler, draft, mode); });
  };
  refuses("token 2 is outside", {.tokens = foreign});
  refuses("takes chains", {.parents = tree});
  refuses("parents: 1 is outside -1 to 0", {.parents = loop});
  refuses("sets: its 3 entries do not make 2", {.sets = three});
  refuses("logits: it has 5 elements and needs 6", {.logits = std::span(kRows).first(5)});
  refuses("logits: it has 6 elements and needs 8", {.row_stride = 3});
  refuses("masks: it has 2 elements and needs 3", {.masks = masks});
  refuses("draws: it has 2 entries and needs 3", {.draws = draws});
  refuses("top: set logprobs", {.top = three});
  expect_refusal("kept", [&] { propose(sampler, sequence, kRows, {}, 0); });
  EXPECT_TRUE(sequence.history().empty());
}

TEST(Plan, CountsOutputsByRole) {
  Workload workload{.role = Role::draft, .sequences = 3, .verification = Verification::block};
  const std::size_t short_draft = plan_memory(greedy(), workload).total_bytes();
  workload.draft_length = 64;
  EXPECT_EQ(plan_memory(greedy(), workload).outputs, 3);
  EXPECT_EQ(plan_memory(greedy(), workload).total_bytes(), short_draft);
  workload.role = Role::target;
  EXPECT_EQ(plan_memory(greedy(), workload).outputs, 3 * 65);
  EXPECT_EQ(PlannedSampler(greedy(), workload).sets().size(), 3U * 64 * 256);
}

TEST(Plan, OverTheBudgetGivesBothNumbers) {
  for (const Backend backend : {Backend::cpu, Backend::cuda}) {
    Workload workload{.sequences = 37, .draft_length = 4, .sampler = {.backend = backend}};
    const std::size_t bytes = plan_memory(greedy(), workload).total_bytes();
    EXPECT_EQ(most_sequences(greedy(), workload, bytes), 37);
    EXPECT_EQ(most_sequences(greedy(), workload, bytes - 1), 36);
    EXPECT_EQ(most_sequences(greedy(), workload, 1), 0);
    workload.budget = bytes;
    EXPECT_NO_THROW(plan_memory(greedy(), workload));
    workload.budget = bytes - 1;
    expect_refusal(std::to_string(bytes) + " bytes, and the budget is " + std::to_string(bytes - 1),
                   [&] { const PlannedSampler made(greedy(), workload); });
  }
}

TEST(Plan, ACallPastItGivesBothNumbers) {
  const std::vector<Token> tokens{1, 1};
  PlannedSampler target(greedy(), {.draft_length = 1, .context = 3});
  Draft draft{.sequence = &target.sequence(0), .tokens = tokens, .logits = kRows};
  const auto round = [&] { target.verify({&draft, 1}); };
  expect_refusal("outputs: the call needs 3, and the plan has 2", round);
  draft.tokens = draft.tokens.first(1);
  round();
  expect_refusal("context: the call needs 4, and the plan has 3", round);
  EXPECT_THAT(target.sequence(0).history(), ElementsAre(1, 1));

  PlannedSampler drafter(greedy(), {.role = Role::draft, .draft_length = 8});
  std::vector<BatchRow> rows{{&drafter.sequence(0), kRows}, {&target.sequence(0), kRows}};
  expect_refusal("outputs: the call needs 2, and the plan has 1", [&] { drafter.sample(rows); });

  PlannedSampler device(greedy(),
                        {.draft_length = 1, .sampler = {.backend = Backend::cuda_emulated}});
  expect_refusal("outputs: the call needs 3, and the plan has 2",
                 [&] { device.verify(DeviceDrafts{.n_sequences = 1, .draft_length = 2}); });
}

}  // namespace
}  // namespace tokendraw::test
