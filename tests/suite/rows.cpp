// Random requests on random rows, against the reference and against the baseline's bits.
#include <bit>
#include <numeric>

#include "suite/backend_suite.h"
#include "support/conformance.h"

namespace tokendraw::test {
namespace {

struct Size {
  CaseShape shape;
  int cases;
};

// The engine changes route as more tokens survive, at a few thousand.
constexpr std::int32_t kWidest = 262'147;
constexpr Size kSizes[] = {
    {{1, 600, 3}, 2000}, {{3000, 20'000, 2}, 120}, {{262'141, kWidest, 1}, 6}};

// As an array of records holds them: in order, short of the vocabulary, shuffled, or with no ids.
TEST_P(BackendSuite, AStridedRowGivesWhatItsDenseCopyGives) {
  Sampler sampler = sampler_for(20000);
  expect_no_fault(cases(400), [&](int seed) -> std::string {
    Random random(seed);
    // Only a large row is read in place.
    const CaseShape shape = seed % 8 == 0 ? CaseShape{17000, 20000, 1} : CaseShape{2, 3000, 1};
    Case given = random_case(7'000'000 + seed, shape);
    if (seed % 2 == 0) given.settings.top_k = 20;
    std::vector<float> values = given.rows[0].values();
    const bool has_ids = random.chance(0.8);
    const int size =
        has_ids && random.chance(0.3) ? random.between(1, given.n_vocab) : given.n_vocab;
    std::fill(values.begin() + size, values.end(), -kInf);
    std::vector<Token> order(size + random.pick({0, 0, 3}));
    std::iota(order.begin(), order.end(), 0);
    if (has_ids && random.chance(0.3)) std::swap(order[0], order[random.below(order.size())]);

    const int stride = random.pick({3, 3, 3, 2, 5});
    std::vector<Token> words(order.size() * stride - (stride - 2));
    for (std::size_t i = 0; i < order.size(); ++i) {
      words[i * stride] = order[i];
      words[i * stride + 1] =
          std::bit_cast<Token>(order[i] < given.n_vocab ? values[order[i]] : kNaN);
    }
    Logits strided(&words[1], order.size(), DType::f32);
    strided.ids = has_ids ? words.data() : nullptr;
    strided.stride = static_cast<std::uint16_t>(stride);

    const LogProbs logprobs = random.pick({LogProbs::none, LogProbs::raw, LogProbs::final});
    const auto drawn = [&](const Logits& logits) {
      Sequence sequence = given.start();
      std::vector<float> processed(given.n_vocab);
      const Draw draw =
          sampler.draw(sequence, logits,
                       {.mask = given.rows[0].mask, .processed = processed, .logprobs = logprobs});
      return std::tuple(draw.status, draw.token, draw.logprob, processed);
    };
    return drawn(strided) == drawn(values) ? "" : given.describe();
  });
}

TEST_P(BackendSuite, FollowsTheReference) {
  Sampler sampler = sampler_for(kWidest);
  for (const Size& size : kSizes) {
    expect_no_fault(cases(size.cases), [&](int seed) {
      return departure_from_reference(random_case(seed, size.shape), sampler);
    });
  }
}

TEST_P(BackendSuite, GivesTheBaselinesBitsWhateverIsAsked) {
  Sampler sampler = sampler_for(kWidest);
  Sampler baseline = baseline_for(kWidest);
  for (const Size& size : kSizes) {
    expect_no_fault(cases(2 * size.cases), [&](int seed) {
      return difference(random_case(1'000'000 + seed, size.shape), sampler, baseline);
    });
  }
}

// Corners that random cases seldom reach.
TEST_P(BackendSuite, FollowsTheReferenceWhereAllOrNoneReachAThreshold) {
  Sampler sampler = sampler_for(5000);
  for (const int n_vocab : {5, 5000}) {
    std::vector<Row> rows;
    for (const float top : {0.F, 3e38F, kInf}) {
      std::vector<float> values(n_vocab);
      std::fill_n(values.begin(), 3, top);
      rows.emplace_back(values);
      rows.emplace_back(values, RowLayout{.ids = std::vector<Token>{0, 1, 2}});
    }
    for (const Settings& settings :
         {Settings{.epsilon_cutoff = 0.4F}, Settings{.xtc_probability = 1, .xtc_threshold = 0.4F},
          Settings{.xtc_probability = 1, .xtc_threshold = 1e-5F}}) {
      EXPECT_EQ(departure_from_reference({0, n_vocab, settings, {}, {}, rows}, sampler), "");
    }
  }
}

// A plain draw may settle top_p from bounds, which only draws near the cut put to the test.
TEST_P(BackendSuite, ShortcutsGiveTheFullComputationsToken) {
  constexpr std::int32_t kVocab = 9001;
  Sampler sampler = sampler_for(kVocab);
  expect_no_fault(cases(60), [&](int seed) -> std::string {
    Random random(seed);
    Settings settings{.temperature = random.pick({1.0, 0.7, 1.5})};
    settings.dialect = random.pick({Dialect::llama_cpp, Dialect::vllm});
    settings.top_p = random.pick({0.3F, 0.7F, 0.95F, 1.F});
    settings.min_p = random.pick({0.F, 0.F, 1e-3F});
    settings.min_keep = random.pick({0, 0, 50});
    Sequence sequence(Request(settings, kVocab));
    const Row row = random_row(random, kVocab, 4);
    for (int draw = 0; draw < 40; ++draw) {
      sequence.set_seed(draw);
      if (observe(sampler, sequence, row, {}).draw.token !=
          observe(sampler, sequence, row, {.kept = 1, .logprobs = LogProbs::final}).draw.token) {
        return "case " + std::to_string(seed) + ", seed " + std::to_string(draw);
      }
    }
    return "";
  });
}

TEST_P(BackendSuite, AnyLayoutGivesWhatItsDenseF32RowGives) {
  Sampler sampler = sampler_for(9000);
  expect_no_fault(cases(300), [&](int seed) {
    const Case given = random_case(2'000'000 + seed, {1, 9000, 1});
    Row dense(given.rows[0].values());
    dense.mask = given.rows[0].mask;
    Sequence sequence = given.start();
    const Asked asked = Asked::everything(given.n_vocab);
    const std::string found = difference(observe(sampler, sequence, given.rows[0], asked),
                                         observe(sampler, sequence, dense, asked));
    return found.empty() ? found : given.describe() + ": " + found;
  });
}

std::string batch_difference(int seed, Sampler& sampler, Sampler& baseline) {
  Random random(seed);
  std::vector<Case> given(random.between(1, 24));
  std::vector<Sequence> batched;
  for (Case& one : given) {
    one = random_case(random.bits(), {1, sampler.n_vocab(), 2});
    batched.push_back(one.start());
  }
  std::vector<Sequence> alone = batched;
  for (int step = 0; step < 2; ++step) {
    std::vector<Observation> seen;
    std::vector<Observation> expected;
    std::vector<BatchRow> rows;
    seen.reserve(given.size());
    for (std::size_t i = 0; i < given.size(); ++i) {
      const Row& row = given[i].rows[step];
      const Asked asked = Asked::at_random(random, given[i].n_vocab);
      rows.push_back(
          {&batched[i], row.logits(), seen.emplace_back(asked, given[i].n_vocab).options(row)});
      const Draw draw = expected.emplace_back(observe(baseline, alone[i], row, asked)).draw;
      if (draw.status == Status::ok) alone[i].accept(draw.token);
    }
    sampler.sample(rows);
    for (std::size_t i = 0; i < given.size(); ++i) {
      seen[i].draw = rows[i].result;
      std::string found = difference(seen[i], expected[i]);
      if (!std::ranges::equal(batched[i].history(), alone[i].history())) found += " other history";
      if (!found.empty()) return given[i].describe() + ": " + found;
    }
  }
  return "";
}

TEST_P(BackendSuite, ARowInABatchGivesWhatItGivesAlone) {
  Sampler baseline = baseline_for(6000);
  for (const int threads : {1, 3}) {
    SamplerOptions options = GetParam().options;
    options.threads = threads;
    Sampler sampler(6000, options);
    expect_no_fault(cases(15), [&](int seed) { return batch_difference(seed, sampler, baseline); });
  }
}

}  // namespace
}  // namespace tokendraw::test
