// What each kind of request costs on the emulator, in passes over the row and in barriers.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdio>

#include "emulator/probe.h"
#include "support/observation.h"

namespace tokendraw::test {
namespace {

constexpr int kVocab = 151'936;
constexpr int kGroups = kVocab / 64;
constexpr int kBlocks = 4;

// In bf16. The likely tokens lie at low ids, as in a real vocabulary, and a few of them stand out.
Row typical_row() {
  Random random(1);
  std::vector<float> values(kVocab);
  for (int id = 0; id < kVocab; ++id)
    values[id] = static_cast<float>(1.8 * random.normal() + 8 - 0.8 * std::log(id + 50));
  for (int rank = 1; rank <= 30; ++rank)
    values[random.below(20'000)] = static_cast<float>(17 - 1.7 * std::log(rank));
  return Row(values, {.type = DType::bf16});
}

class Counts : public testing::Test {
 protected:
  void SetUp() override {
    // The sampler has loaded the module.
    void* module = dlopen("libtokendraw-emulator.so", RTLD_NOW | RTLD_NOLOAD);
    ASSERT_NE(module, nullptr);
    probe_ = reinterpret_cast<cuda::Probe* (*)()>(dlsym(module, cuda::kProbeSymbol))();
    probe_->blocks_per_row = kBlocks;
  }

  void TearDown() override {
    if (probe_ != nullptr) probe_->blocks_per_row = 0;
  }

  Sampler device_{kVocab, {.backend = Backend::cuda_emulated}};
  Sampler cpu_{kVocab};
  cuda::Probe* probe_ = nullptr;
};

// It prints the table of docs/cuda.md.
TEST_F(Counts, EachRequestTakesItsRouteWithItsPassesAndBarriers) {
  struct Kind {
    const char* name;
    const char* json;
    Asked asked;
    Route route;
    int passes;
    int shared_passes;
    int barriers;
  };
  using enum Route;
  constexpr const char* kUsual = R"("top_k": 50, "top_p": 0.9)";
  const Asked raw{.logprobs = LogProbs::raw};
  // clang-format off
  const Kind kinds[] = {
      {"Usual: top-k 50, top-p 0.9", kUsual, {}, candidates, 2, 0, 9},
      {"Usual with penalties",
       R"("top_k": 50, "top_p": 0.9, "repeat_penalty": 1.1)", {}, late_edits, 4, 0, 64},
      {"Usual with no-repeat",
       R"("top_k": 50, "top_p": 0.9, "no_repeat_ngram_size": 3)", {}, late_edits, 2, 0, 20},
      {"Usual with its kept set", kUsual, {.kept = 50}, candidates, 2, 0, 35},
      {"Top-k 100", R"("top_k": 100, "top_p": 0.9)", {}, candidates, 3, 0, 49},
      {"Top-k 1,024", R"("top_k": 1024, "top_p": 0.9)", {}, candidates, 3, 1, 72},
      {"Min-p with `min_keep`", R"("min_p": 0.5, "min_keep": 5)", {}, candidates, 2, 0, 9},
      {"Min-p, DRY and XTC",
       R"("min_p": 0.02, "dry_multiplier": 0.8, "xtc_probability": 1)", {}, late_edits, 2, 0, 45},
      {"Min-p and adaptive-p",
       R"("min_p": 0.05, "adaptive_target": 0.5)", {}, candidates, 2, 0, 33},
      {"Temperature", R"("temperature": 0.8)", {}, race, 2, 0, 6},
      {"Top-p", R"("top_p": 0.95)", {}, race, 2, 0, 6},
      {"Top-p with penalties", R"("top_p": 0.95, "repeat_penalty": 1.1)", {}, race, 4, 1, 30},
      {"Dynamic temperature", R"("dynatemp_range": 0.5)", {}, general, 4, 2, 23},
      {"Adaptive-p", R"("adaptive_target": 0.5)", {}, general, 4, 2, 32},
      {"N-sigma", R"("top_n_sigma": 1.5)", {}, candidates, 4, 2, 37},
      {"Top-a", R"("top_a": 0.2)", {}, candidates, 3, 1, 26},
      {"Epsilon", R"("epsilon_cutoff": 0.0003)", {}, candidates, 3, 1, 26},
      {"Eta", R"("eta_cutoff": 0.0009)", {}, candidates, 3, 1, 28},
      {"P-less", R"("p_less": true)", {}, candidates, 3, 1, 24},
      {"Mirostat 1", R"("mirostat": 1)", {}, candidates, 4, 0, 68},
      {"Mirostat 2", R"("mirostat": 2)", {}, candidates, 3, 1, 32},
      {"Usual with the raw log-probability", kUsual, raw, candidates, 3, 1, 19},
      {"The same with the top 20",
       kUsual, {.logprobs = LogProbs::raw, .top = 20}, candidates, 4, 1, 33},
      {"Typical-p", R"("typical_p": 0.9)", {}, candidates, 6, 3, 65},
      {"Top-p with its final log-probability",
       R"("top_p": 0.9)", {.logprobs = LogProbs::final}, candidates, 5, 2, 58},
      {"Tail-free", R"("tfs_z": 0.95)", {}, candidates, 4, 1, 87},
  };
  // clang-format on
  const Row row = typical_row();
  const std::vector<Token> prompt = Random(2).tokens(1000, 20'000);
  for (const Kind& kind : kinds) {
    SCOPED_TRACE(kind.name);
    Sequence sequence(Request::from_json(std::string("{") + kind.json + "}", kVocab), {.seed = 1});
    sequence.accept_prompt(prompt);
    // The first step after a prompt also counts its tokens, and searches it afresh.
    device_.sample(sequence, row.logits());
    const Observation expected = observe(cpu_, sequence, row, kind.asked);
    EXPECT_EQ(difference(observe(device_, sequence, row, kind.asked), expected), "");
    const cuda::StepCounts counts = probe_->last_step;
    // A shared pass has two cluster barriers, and the dismissal one.
    const int shared_passes = counts.cluster_barriers / 2;
    std::printf("| %s | %d | %d | %.2f | %d |\n", kind.name, counts.passes, shared_passes,
                static_cast<double>(counts.groups) / kGroups, counts.barriers);
    EXPECT_EQ(sequence.last_route(), kind.route);
    EXPECT_EQ(counts.passes, kind.passes);
    EXPECT_EQ(shared_passes, kind.shared_passes);
    EXPECT_EQ(counts.barriers, kind.barriers);
  }
}

}  // namespace
}  // namespace tokendraw::test
