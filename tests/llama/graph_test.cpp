// The graph against the engine, on the device that TOKENDRAW_TEST_DEVICE names.
#include <gtest/gtest.h>

#include <algorithm>
#include <cfloat>
#include <cstdlib>

#include "device/device.h"
#include "llama/arrays.h"
#include "tokendraw/llama.hpp"

namespace tokendraw::test {
namespace {

using enum Stage;

// For every test in this program.
const bool kQuiet = (llama::log_only_problems(), true);

const llama::Device& device() {
  const char* name = std::getenv("TOKENDRAW_TEST_DEVICE");
  static const llama::Device found(name != nullptr ? name : "CPU");
  return found;
}

class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}

  int below(int limit) { return static_cast<int>(engine_() % limit); }
  template <class T>
  T of(std::initializer_list<T> values) {
    return values.begin()[below(static_cast<int>(values.size()))];
  }

 private:
  std::mt19937 engine_;
};

// Smooth, tied, mostly banned, with infinities, or masked with the lowest f32.
std::vector<float> random_row(Random& random, std::int32_t size) {
  std::vector<float> row = normal_row(size, random.below(1000));
  const int shape = random.below(5);
  for (float& logit : row) {
    if (shape == 1) logit = std::round(logit);
    if (shape == 2 && random.below(20) != 0) logit = -INFINITY;
    if (shape == 3 && random.below(50) == 0) logit = random.of({INFINITY, -INFINITY});
    if (shape == 4) logit = random.below(200) == 0 ? -FLT_MAX : -INFINITY;
  }
  row.back() = shape == 4 ? -FLT_MAX : 0;
  return row;
}

// Thresholds are odd numbers, so that no cut falls within rounding of a token.
Settings random_settings(Random& random, std::int32_t n_vocab) {
  std::vector<Stage> order{top_k, top_p, min_p, temperature};
  for (int i = 3; i > 0; --i) std::swap(order[i], order[random.below(i + 1)]);
  order.insert(order.begin(), {penalties, dry});
  order.push_back(typical_p);
  if (random.below(4) == 0) order.insert(order.begin() + 4, order[2]);
  Settings settings{
      .samplers = order,
      .seed = random.below(1000),
      .temperature = random.of({1.0, 0.6, 1.7, 0.0}),
      .top_k = random.of({0, 1, 7, 40, 300}),
      .top_p = random.of({1.0F, 0.3719F, 0.8317F}),
      .min_p = random.of({0.0F, 0.0213F, 0.4F}),
      .min_keep = random.of({0, 3, 50}),
      .typical_p = random.of({1.0F, 1.0F, 0.7F}),
      .repeat_penalty = random.of({1.0F, 2.0F}),
      .frequency_penalty = random.of({0.0F, 0.3F}),
      .repeat_last_n = 4,
      .dry_multiplier = random.of({0.0F, 0.8F}),
      .dry_allowed_length = 1,
      .dry_penalty_last_n = 64,
      .logit_bias = random.of<std::vector<LogitBias>>(
          {{}, {{random.below(n_vocab - 1), 7}, {random.below(n_vocab - 1), -INFINITY}}}),
      .no_repeat_ngram_size = random.of({0, 0, 3}),
      .no_repeat_ngram_window = 16};
  // The likeliest to be in the history are those that a bias favours.
  if (!settings.logit_bias.empty() && random.below(2) == 0)
    settings.others["penalty_exempt_tokens"] = std::vector{settings.logit_bias[0].token};
  return settings;
}

void check_random_cases(int count, const llama::AdapterOptions& options) {
  int offloaded = 0;
  for (int seed = 0; seed < count; ++seed) {
    Random random(seed);
    const std::int32_t n_vocab = random.of({12, 64, 777, 12'000});
    Sequence sequence(Request(random_settings(random, n_vocab), n_vocab));
    const llama_sampler_ptr chain = llama::make_sampler(sequence.request(), options);
    llama::GraphRunner runner(device(), chain.get(), n_vocab);
    offloaded += runner.offloaded() ? 1 : 0;
    const std::vector<float> row = random_row(random, n_vocab);
    for (int step = 0; step < (device().is_cpu() ? 8 : 3); ++step) {
      const Outcome expected = engine_outcome(sequence, row);
      if (expected.token == kNoToken) break;
      runner.upload(row);
      const Outcome ours = outcome_of(runner.apply());
      ASSERT_EQ(ours.token, expected.token) << "seed " << seed << ", step " << step;
      // Only a long list's probabilities are worked out again by the adapter.
      ASSERT_LE(distance(ours, expected), expected.kept.size() > 1024 ? 1e-6 : 0) << seed;
      sequence.accept(ours.token);
      llama_sampler_accept(chain.get(), ours.token);
    }
  }
  EXPECT_GT(offloaded, count / 3);
}

TEST(Graph, OperatorsGiveTheEnginesAnswer) {
  check_random_cases(device().is_cpu() ? 400 : 30, {.own_operator = false});
}

TEST(OwnOperator, GivesTheEnginesAnswer) { check_random_cases(400, {}); }

TEST(Graph, ReportsNanUnlessItsTokenIsBanned) {
  for (const bool own_operator : {false, true}) {
    const Settings settings{.top_k = 3, .top_p = 0.9F, .logit_bias = {{5, -INFINITY}}};
    const llama_sampler_ptr chain =
        llama::make_sampler(Request(settings, 1000), {.own_operator = own_operator});
    llama::GraphRunner runner(device(), chain.get(), 1000);
    std::vector<float> row = normal_row(1000, 1);
    for (const auto& [token, status] : {std::pair{5, Status::ok}, std::pair{900, Status::nan}}) {
      row[token] = NAN;
      runner.upload(row);
      EXPECT_GE(runner.apply().selected, 0);
      EXPECT_EQ(llama::status_of(chain.get()), status);
    }
  }
}

TEST(Graph, TakesTheStagesUpToItsLastCutAndCopiesBackK) {
  const auto check = [](const char* json, const std::vector<Stage>& stages, std::size_t width) {
    const llama_sampler_ptr chain =
        llama::make_sampler(Request::from_json(json, 2000), {.own_operator = false});
    llama::GraphRunner runner(device(), chain.get(), 2000);
    runner.upload(normal_row(2000, 1));
    EXPECT_EQ(llama::graph_stages(chain.get()), stages) << json;
    EXPECT_EQ(runner.narrow().size, width) << json;
  };
  check(R"({"top_k": 9, "min_p": 0.1, "temperature": 2, "dry_multiplier": 1})", {dry, top_k, min_p},
        9);
  check(R"({"dialect": "vllm", "temperature": 2, "top_p": 0.5})", {temperature, top_p}, 2000);
  check(R"({"top_k": 9, "typical_p": 0.5, "top_p": 0.5})", {top_k}, 9);
  check(R"({"top_n_sigma": 1, "top_k": 9})", {}, 2000);
}

// A chain skips the members that are in its graph, whether or not a row came through that graph.
TEST(Graph, ARowThatMissedTheGraphGetsEveryStage) {
  Sequence sequence(Request({.seed = 1, .top_p = 0.6F, .logit_bias = {{3, 9}}}, 500));
  const llama_sampler_ptr chain = llama::make_sampler(sequence.request(), {.own_operator = false});
  const llama::GraphRunner runner(device(), chain.get(), 500);
  ASSERT_TRUE(runner.offloaded());
  const std::vector<float> row = normal_row(500, 1);
  EXPECT_EQ(applied(chain.get(), row), engine_outcome(sequence, row));
}

}  // namespace
}  // namespace tokendraw::test
