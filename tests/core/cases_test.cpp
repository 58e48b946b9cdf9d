// Runs a file of small cases: logits, a request and a history, with the kept set, the status or
// the refusal that they must give.
#include <gmock/gmock.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "tokendraw/tokendraw.hpp"

namespace tokendraw::test {
namespace {

using nlohmann::json;

void check(const json& given) {
  std::vector<float> logits;
  for (const json& logit : given["logits"]) {
    logits.push_back(logit.is_string() ? std::stof(logit.get<std::string>()) : logit.get<float>());
  }
  const auto n_vocab = static_cast<std::int32_t>(logits.size());
  const auto request = [&] { return Request::from_json(given["request"].dump(), n_vocab); };
  if (given.contains("error")) {
    const auto cause = testing::HasSubstr(given["error"].get<std::string>());
    EXPECT_THAT(request, testing::ThrowsMessage<Error>(cause));
    return;
  }
  for (const std::string_view simd : simd_targets()) {
    Sequence sequence(request());
    sequence.accept_prompt(given["prompt"].get<std::vector<Token>>());
    sequence.accept(given["output"].get<std::vector<Token>>());
    std::vector<Candidate> kept(n_vocab);
    Sampler sampler(n_vocab, {.simd = std::string(simd)});
    const Draw draw = sampler.draw(sequence, logits, {.kept = kept});
    ASSERT_EQ(name_of(draw.status), given.value("status", "ok"));

    const json expected = given.value("kept", json::array());
    ASSERT_EQ(draw.n_kept, static_cast<int>(expected.size()));
    for (int i = 0; i < draw.n_kept; ++i) {
      EXPECT_EQ(kept[i].id, expected[i][0].get<Token>());
      EXPECT_NEAR(kept[i].probability, expected[i][1].get<double>(), 5e-7);
    }
  }
}

TEST(Cases, EveryLineOfTheFileHolds) {
  std::ifstream file(TOKENDRAW_SOURCE_DIR "/tests/data/cases.jsonl");
  int count = 0;
  for (std::string line; std::getline(file, line); ++count) {
    const json given = json::parse(line);
    SCOPED_TRACE(given["name"].get<std::string>());
    check(given);
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace tokendraw::test
