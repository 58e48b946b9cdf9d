// What a host program may do around the library: change the arithmetic, fork, and pass odd masks.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <functional>
#include <set>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "support/observation.h"
#include "support/random_case.h"
#include "tokendraw/speculate.h"

namespace tokendraw::test {
namespace {

// Flushes subnormal numbers to zero and rounds upwards, for as long as it lives.
class OddFloats {
 public:
  OddFloats() {
    std::fegetenv(&before_);
    std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | 0x8040);
#elif defined(__aarch64__)
    __builtin_aarch64_set_fpcr(__builtin_aarch64_get_fpcr() | 1U << 24);
#endif
  }
  OddFloats(const OddFloats&) = delete;
  OddFloats& operator=(const OddFloats&) = delete;
  ~OddFloats() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_{};
};

TEST(Host, ATinyMinPHoldsWhenSubnormalsAreFlushed) {
  const OddFloats odd;
  Sequence sequence(Request::from_json(R"({"min_p": 1e-38})", 3));
  std::vector<Candidate> kept(3);
  EXPECT_EQ(Sampler(3).draw(sequence, std::vector<float>{0, -80, -90}, {.kept = kept}).n_kept, 2);
  const volatile float tiny = 1e-38F;
  EXPECT_EQ(tiny * 1.5F, 0) << "the host's own mode was not restored";
}

TEST(Host, ItsArithmeticChangesNoBit) {
  for (int seed = 0; seed < 200; ++seed) {
    const Case given = random_case(seed, {2, 300, 1});
    const auto observed = [&] {
      Sampler sampler(given.n_vocab,
                      {.backend = seed % 20 == 0 ? Backend::cuda_emulated : Backend::cpu});
      Sequence sequence = given.start();
      return observe(sampler, sequence, given.rows[0], Asked::everything(given.n_vocab));
    };
    const Observation under_odd = [&] {
      const OddFloats odd;
      return observed();
    }();
    EXPECT_EQ(difference(under_odd, observed()), "") << given.describe();
  }
}

// The child's exit code, or -1 where it crashed or hung.
int in_a_child(const std::function<int()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    _exit(work());
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

TEST(Fork, AChildCanUseOrDropASamplerWithThreads) {
  constexpr int kVocab = 50'000;
  const std::vector<float> logits(kVocab);
  for (const int threads : {2, 4}) {
    auto sampler = std::make_unique<Sampler>(kVocab, SamplerOptions{.threads = threads});
    std::vector<Sequence> sequences(16, Sequence(Request({.seed = 1, .typical_p = 0.9F}, kVocab)));
    const auto last_token = [&] {
      std::vector<BatchRow> rows;
      rows.reserve(sequences.size());
      for (Sequence& sequence : sequences) rows.push_back({&sequence, logits});
      sampler->draw(rows);
      return rows.back().result.token;
    };
    const Token expected = last_token();
    for (const bool uses : {false, true}) {
      EXPECT_EQ(in_a_child([&] {
                  const bool agrees = !uses || last_token() == expected;
                  sampler.reset();
                  return agrees ? 0 : 1;
                }),
                0);
    }
  }
}

TEST(Fork, ChildrenPickTheirOwnSeeds) {
  static_cast<void>(Sequence(Request({}, 2)).seed());
  const Sequence unseeded(Request({}, 2));
  std::set<int> seeds;
  for (int i = 0; i < 8; ++i)
    seeds.insert(in_a_child([&] { return static_cast<int>(unseeded.seed() % 256); }));
  EXPECT_GT(seeds.size(), 3U);
}

TEST(Masks, AShortOneBansTheRestAndOneWithANumberATokenIsRefused) {
  constexpr int kVocab = 50'304;
  std::vector<float> logits(std::size_t{2} * kVocab);
  logits[kVocab - 1] = logits.back() = 100;
  logits[7] = logits[kVocab + 7] = 50;
  const std::vector<std::uint32_t> ones(std::size_t{2} * kVocab, ~0U);
  const auto refused = testing::ThrowsMessage<Error>(testing::HasSubstr("a bit for each token"));
  for (const Backend backend : {Backend::cpu, Backend::cuda_emulated}) {
    Sampler sampler(kVocab, {.backend = backend});
    Sequence sequence(Request({.temperature = 0}, kVocab));
    const auto draw = [&](std::size_t words) {
      return sampler
          .draw(sequence, std::span<const float>(logits).first(kVocab),
                {.mask = std::span(ones).first(words)})
          .token;
    };
    EXPECT_EQ(draw(1571), 7);
    EXPECT_EQ(draw(1600), kVocab - 1);
    for (const int words : {kVocab, 50'257, kVocab / 4}) EXPECT_THAT([&] { draw(words); }, refused);

    const std::vector<Token> guess{7};
    Draft draft{.sequence = &sequence, .tokens = guess, .logits = logits, .masks = ones};
    EXPECT_THAT([&] { verify(sampler, draft); }, refused);
    draft.mask_words = 1571;
    EXPECT_EQ(verify(sampler, draft).n_accepted, 1);
    EXPECT_EQ(sequence.history().back(), 7);
  }
}

}  // namespace
}  // namespace tokendraw::test
