// Seeded text that no release, processor or compiler may change: users keep their seeds.
#include <gtest/gtest.h>

#include <bit>
#include <sstream>

#include "support/observation.h"

namespace tokendraw::test {
namespace {

struct Stream {
  const char* request;
  std::int32_t n_vocab;
  const char* tokens;
  std::uint64_t digest;  // of the bits of every step's kept set
};

constexpr Stream kStreams[] = {
    {R"({"seed": 1})", 50'257,
     "8049 35393 25878 9766 27120 40402 32047 36011 25112 3586 3866 46099", 0xf287bd2278cb49ff},
    {R"({"seed": 42, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8})", 151'936,
     "126392 76212 29717 82308 53832 68091 76440 20556 145189 79105 104281 121317",
     0x993303444981962b},
    {R"({"seed": 18446744073709551615, "dialect": "vllm", "temperature": 1.3, "top_p": 0.9})",
     32'000, "9425 15721 3938 30392 14429 537 11674 4148 8637 31851 2957 16996",
     0xb24623fa4dcadb15},
    {R"({"seed": 4, "repeat_penalty": 1.1, "frequency_penalty": 0.1, "dry_multiplier": 0.8,
         "dry_allowed_length": 1, "xtc_probability": 0.5, "logit_bias": [[2, 1.5]]})",
     5, "2 0 1 4 3 0 3 0 4 4 2 3", 0x7d1e57b37f43bf10},
    {R"({"seed": 5, "top_n_sigma": 4, "typical_p": 0.9, "dynatemp_range": 0.5})", 9001,
     "8049 4147 5545 4072 7696 5827 7881 5620 3886 4641 8384 8066", 0x9c81d4f2ae4e98e5},
    {R"({"seed": 6, "mirostat": 2})", 9001,
     "8049 6345 4085 4072 7696 2716 6584 5620 6919 8123 4034 8066", 0x392cd324194c67e8},
    {R"({"seed": 7, "min_p": 0.01, "adaptive_target": 0.2})", 9001,
     "3365 6582 1474 1498 8900 981 6009 5620 6875 8530 7747 8066", 0x34daa6438004618},
};

// A long-tailed row from integers alone, so that no maths library has a say.
Row exact_row(Random& random, std::int32_t n_vocab) {
  std::vector<float> values(n_vocab);
  for (float& value : values) {
    const std::uint64_t bits = random.bits();
    value = static_cast<float>(std::countl_zero(bits) * 256 + bits % 512) / 256;
  }
  return Row(values);
}

void expect_stream(const Stream& stream, const SamplerOptions& options) {
  Sampler sampler(stream.n_vocab, options);
  Sequence sequence(Request::from_json(stream.request, stream.n_vocab));
  sequence.accept_prompt(std::vector<Token>{1, 2, 3});
  Random random(0);
  std::ostringstream tokens;
  std::uint64_t digest = 0;
  for (int step = 0; step < 12; ++step) {
    const Row row = exact_row(random, stream.n_vocab);
    const Observation seen = observe(sampler, sequence, row, {.kept = 50});
    for (const Candidate& kept : seen.kept()) {
      digest = (digest * 31 + kept.id) * 31 + std::bit_cast<std::uint32_t>(kept.probability);
    }
    tokens << (step > 0 ? " " : "") << sampler.sample(sequence, row.logits()).token;
  }
  EXPECT_EQ(tokens.str(), stream.tokens) << stream.request << " on " << options.simd;
  EXPECT_EQ(digest, stream.digest) << stream.request << " on " << options.simd;
}

TEST(Streams, StayAsTheyWereReleased) {
  for (const std::string_view simd : simd_targets()) {
    for (const Stream& stream : kStreams) expect_stream(stream, {.simd = std::string(simd)});
  }
}

}  // namespace
}  // namespace tokendraw::test
