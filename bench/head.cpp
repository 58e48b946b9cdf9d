// Drawing from the hidden state, beside the dense product.
#include <chrono>
#include <numeric>
#include <random>

#include "io/text.h"
#include "saved_head.h"
#include "suites.h"

namespace tokendraw::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Step = std::function<void(std::size_t state)>;

const std::vector<std::string> kModels{"SmolLM2", "gpt2", "xlm-roberta"};

// Mean microseconds over every `spacing`-th state. Other data fills the caches before each step.
std::vector<double> time_cold(const std::vector<Step>& steps, std::size_t n_states,
                              std::size_t spacing) {
  std::vector<double> times(steps.size());
  double count = 0;
  for (std::size_t state = 0; state < n_states; state += spacing, ++count) {
    for (std::size_t i = 0; i < steps.size(); ++i) {
      tools::evict_caches();
      const auto start = Clock::now();
      steps[i](state);
      times[i] += std::chrono::duration<double, std::micro>(Clock::now() - start).count();
    }
  }
  for (double& time : times) time /= count;
  return times;
}

// One request on a head's rows.
struct Drawer {
  Drawer(Head own, const std::string& fields, const std::string& simd = "")
      : head(std::move(own)),
        sampler(head.layer().n_vocab, {.simd = simd}),
        sequence(Request::from_json("{\"seed\": 1, " + fields + "}", head.layer().n_vocab)) {}

  Token draw(const Logits& state, std::size_t attempt) {
    return sampler.draw(sequence, head(state), {.attempt = static_cast<std::uint32_t>(attempt)})
        .token;
  }

  // Of the states, on which the token is that of the dense logits.
  double share_the_same(const Rows& states, std::size_t spacing, int n_attempts = 1) {
    std::vector<float> logits(head.layer().n_vocab);
    double n_same = 0;
    double count = 0;
    for (std::size_t i = 0; i < states.count(); i += spacing) {
      head.logits(states[i], logits);
      for (std::uint32_t attempt = i; attempt < i + n_attempts; ++attempt, ++count)
        n_same +=
            draw(states[i], attempt) == sampler.draw(sequence, logits, {.attempt = attempt}).token
                ? 1
                : 0;
    }
    return n_same / count;
  }

  [[nodiscard]] std::string percent_exact() const {
    const Head::Info info = head.info();
    return number(100.0 * static_cast<double>(info.exact_logits) / static_cast<double>(info.rows) /
                  head.layer().n_vocab);
  }

  Head head;
  Sampler sampler;
  Sequence sequence;
};

struct Kind {
  std::string name;
  ggml_type type;
  HeadOptions options;
  double goal;
};

std::size_t spacing_for(const SavedHead& saved) { return saved.layer().n_vocab > 100000 ? 7 : 3; }

void time_screen(Report& report, const SavedHead& saved, const Kind& kind,
                 const HeadOptions& options) {
  Drawer ours(saved.head(options), kDefaultChain, options.simd);
  const Rows& states = saved.states();
  if (!options.draft && ours.share_the_same(states, 16) < 1)
    throw Error("a screened step differs from the dense one");
  const auto us = time_cold({[&](std::size_t i) { saved.multiply(states[i], options.threads); },
                             [&](std::size_t i) { ours.draw(states[i], i); }},
                            states.count(), spacing_for(saved));
  report.row({std::to_string(ours.head.info().bits), ours.percent_exact(), number(us[0]),
              number(us[1]), report.times_faster(us[0] / us[1], kind.goal)});
}

// The usual setup is the best target on one thread.
void run_screens(Report& report, bool usual_setup) {
  const Kind kinds[] = {{"f16/certain", GGML_TYPE_F16, {}, 3},
                        {"f16/risk", GGML_TYPE_F16, {.risk = 1e-9}, 5},
                        {"f16/draft", GGML_TYPE_F16, {.draft = true}, 8},
                        {"q8_0/certain", GGML_TYPE_Q8_0, {}, 1.5},
                        {"q8_0/risk", GGML_TYPE_Q8_0, {.risk = 1e-9}, 2.5}};
  report.table(usual_setup ? "head" : "head-targets",
               "Head and draw together, beside ggml's product alone",
               {"Bits", "% exact", "ggml", "tokendraw", "Times faster"});
  for (const std::string& model : kModels) {
    for (const Kind& kind : kinds) {
      std::optional<SavedHead> saved;
      for (const std::string_view simd : simd_targets()) {
        for (const int threads : {1, 2}) {
          const bool is_usual = simd == simd_targets().front() && threads == 1;
          std::string name = model + "/" + kind.name;
          if (!is_usual) name += tools::format("/%s/%d", std::string(simd).c_str(), threads);
          if (is_usual != usual_setup || (simd == "portable" && !is_usual) || !report.wants(name))
            continue;
          if (!saved) saved.emplace(model, kind.type);
          HeadOptions options = kind.options;
          options.threads = threads;
          options.simd = simd;
          time_screen(report, *saved, kind, options);
        }
      }
    }
  }
}

Rows noise_like(const Rows& states) {
  Rows noise(states.count(), states.width());
  std::mt19937 random(1);
  for (float& value : std::span(noise.data<float>(), noise.data<float>(noise.count())))
    value = static_cast<float>(random() % 2001) / 1000 - 1;
  return noise;
}

void run_requests(Report& report) {
  struct Case {
    std::string name;
    std::string fields;
    bool is_noise = false;
    std::optional<double> most{};
  };
  const Case cases[] = {{"greedy", R"("temperature": 0)"},
                        {"temperature", R"("temperature": 0.8)"},
                        {"top_p", R"("dialect": "vllm", "top_p": 0.9, "temperature": 0.8)"},
                        {"min_p-xtc", R"("min_p": 0.05, "xtc_probability": 0.5)"},
                        {"top_k", R"("top_k": 40)"},
                        {"top_n_sigma", R"("top_n_sigma": 1)", false, 1.15},
                        {"default-on-noise", kDefaultChain, true, 1.15}};
  report.table("head-requests",
               "Other requests on a certain screen, beside the same head with none (µs, cold, f16, "
               "one thread)",
               {"% exact", "No screen", "Screen", "Share of the time"});
  for (const std::string& model : kModels) {
    std::optional<SavedHead> saved;
    for (const Case& given : cases) {
      if (!report.wants(model + "/" + given.name)) continue;
      if (!saved) saved.emplace(model, GGML_TYPE_F16);
      const Rows noise = noise_like(saved->states());
      const Rows& states = given.is_noise ? noise : saved->states();
      Drawer ours(saved->head({}), given.fields);
      Drawer dense(saved->head({}, /*has_screen=*/false), given.fields);
      if (ours.share_the_same(states, 16) < 1)
        throw Error("a screened step differs from the dense one");
      const auto us = time_cold({[&](std::size_t i) { dense.draw(states[i], i); },
                                 [&](std::size_t i) { ours.draw(states[i], i); }},
                                states.count(), spacing_for(*saved));
      report.row({ours.percent_exact(), number(us[0]), number(us[1]),
                  report.at_most(us[1] / us[0], given.most)});
    }
  }
}

void run_misses(Report& report) {
  report.table("head-misses", "Percent of steps on real text that miss",
               {"Risk 0.9: a bound fails", "Risk 0.9: another token", "Drafter: another token",
                "Drafter: times the 2% allowed"});
  for (const std::string& model : kModels) {
    if (!report.wants(model)) continue;
    const SavedHead saved(model, GGML_TYPE_F16);
    const Rows& states = saved.states();
    Drawer risky(saved.head({.risk = 0.9}), kDefaultChain);
    Drawer drafter(saved.head({.draft = true}), kDefaultChain);
    std::vector<float> bounds(saved.layer().n_vocab);
    std::vector<float> logits(bounds.size());
    double n_failed = 0;
    for (std::size_t i = 0; i < states.count(); ++i) {
      risky.head.bounds(states[i], bounds);
      risky.head.logits(states[i], logits);
      n_failed += std::ranges::equal(bounds, logits, std::greater_equal()) ? 0 : 1;
    }
    const double drafts_missed = 1 - drafter.share_the_same(states, 1, 20);
    report.row({number(100 * n_failed / static_cast<double>(states.count())),
                number(100 * (1 - risky.share_the_same(states, 1, 20))),
                number(100 * drafts_missed), report.at_most(drafts_missed / 0.02, 1)});
  }
}

void run_build(Report& report) {
  constexpr std::int32_t kVocabulary = 151936;
  constexpr std::int32_t kWidth = 1024;
  report.table("head-build", "Building a screen on all cores", {"Seconds"});
  if (!report.wants("151936x1024")) return;
  const Rows weights = noise_like(Rows(kVocabulary, kWidth)).narrowed(DType::bf16);
  const Rows states = noise_like(Rows(1500, kWidth));
  const auto start = Clock::now();
  const Head head({weights.data<void>(), kVocabulary, kWidth, DType::bf16}, {.calibration = [&] {
                    return std::vector(states.data<float>(), states.data<float>(states.count()));
                  }});
  if (head.info().bits == 0) throw Error("no screen was built");
  report.row({report.at_most(std::chrono::duration<double>(Clock::now() - start).count(), 20)});
}

}  // namespace

void run_head(Report& report) {
  run_screens(report, /*usual_setup=*/true);
  run_screens(report, /*usual_setup=*/false);
  run_requests(report);
  run_misses(report);
  run_build(report);
}

}  // namespace tokendraw::bench
