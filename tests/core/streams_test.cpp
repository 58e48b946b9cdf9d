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
     "3365 35393 25878 9766 27120 19446 6220 10898 12810 36670 16590 9120", 0xf287bd2278cb49ff},
    {R"({"seed": 42, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8})", 151'936,
     "126392 76212 29717 66187 53832 68091 76440 20556 61881 94274 104943 22441",
     0x993303444981962b},
    {R"({"seed": 18446744073709551615, "dialect": "vllm", "temperature": 1.3, "top_p": 0.9})",
     32'000, "8049 10586 14991 30392 9899 537 4184 4148 14731 4549 13589 25827",
     0xb24623fa4dcadb15},
    {R"({"seed": 4, "repeat_penalty": 1.1, "frequency_penalty": 0.1, "dry_multiplier": 0.8,
         "dry_allowed_length": 1, "xtc_probability": 0.5, "logit_bias": [[2, 1.5]]})",
     5, "2 0 2 4 2 0 3 1 4 3 0 1", 0xc6cf45c37fbf877d},
    {R"({"seed": 5, "top_n_sigma": 4, "typical_p": 0.9, "dynatemp_range": 0.5})", 9001,
     "8049 6582 6478 7250 7696 2716 2981 5620 4196 4641 8802 8066", 0x9c81d4f2ae4e98e5},
    {R"({"seed": 6, "mirostat": 2})", 9001,
     "8049 5924 2505 7250 7696 5151 7881 5620 8116 4641 4489 8066", 0xcac2ff2df3ff7f52},
    {R"({"seed": 7, "min_p": 0.01, "adaptive_target": 0.2})", 9001,
     "2371 397 4085 4072 8900 5827 6009 5620 6919 773 2761 8066", 0xcb6cd3c6b51033ec},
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
