// Whatever a request holds, it is read or refused in one clean line.
#include <gtest/gtest.h>

#include "request/foreign_fields.h"
#include "support/random.h"
#include "support/toy_vocabulary.h"
#include "tokendraw/tokendraw.hpp"

namespace tokendraw::test {
namespace {

constexpr int kCases = 3000;

std::string any_value(Random& random, int depth) {
  const int form = random.below(depth < 3 ? 5 : 3);
  if (form == 4) return R"({"1":)" + any_value(random, depth + 1) + "}";
  if (form == 3) {
    const std::string first = any_value(random, depth + 1);
    return "[" + first + "," + any_value(random, depth + 1) + "]";
  }
  return random.pick<const char*>({"0", "1", "2", "-1", "0.5", "1e38", "1e300", "-1e300", "[]",
                                   "99999999999", "true", "false", "null", "NaN", "-Infinity",
                                   R"("")", R"("ab")", R"("top_k")", R"("\u0007\u00e9")"});
}

void check_read_or_refused(const std::string& json) {
  static const Vocabulary vocabulary = toy_vocabulary();
  static Sampler sampler(vocabulary.size());
  SCOPED_TRACE(json);
  try {
    Sequence sequence(Request::from_json(json, vocabulary.size(), &vocabulary));
    sequence.accept(std::vector<Token>{1, 2, 1, 2});
    const Draw draw = sampler.draw(sequence, std::vector<float>(vocabulary.size(), 1));
    EXPECT_TRUE(draw.status == Status::no_candidate ||
                (draw.token >= 0 && draw.token < vocabulary.size()));
  } catch (const Error& error) {
    const std::string_view message = error.what();
    EXPECT_TRUE(message.size() < 300U);
    EXPECT_TRUE(std::ranges::all_of(message, [](char c) { return c >= ' ' && c <= '~'; }));
  }
}

std::string any_request(Random& random) {
  std::vector<std::string_view> names{"logprobs", "sequence_bias", "bad_words", "extra_body",
                                      "stop"};
  for (const SettingInfo& field : setting_infos()) names.push_back(field.name);
  for (const FrontEndField& field : kFrontEndFields) names.push_back(field.name);
  for (const LackingField& field : std::span(kLackingFields).first(6)) names.push_back(field.name);
  std::string json;
  for (int count = random.between(1, 2); count > 0; --count) {
    json.append(json.empty() ? "{\"" : ",\"").append(names[random.below(names.size())]);
    json.append("\":").append(any_value(random, 0));
  }
  return json + "}";
}

TEST(RequestProperty, AnyValueInAnyField) {
  Random random(1);
  for (int i = 0; i < kCases; ++i) check_read_or_refused(any_request(random));
}

TEST(RequestProperty, AnyDamageToTheText) {
  Random random(2);
  for (int i = 0; i < kCases; ++i) {
    std::string json = any_request(random);
    std::string bytes(random.pick({0, 1, 1, 2, 20}), ' ');
    for (char& byte : bytes) byte = static_cast<char>(random.below(random.pick({128, 256})));
    check_read_or_refused(json.replace(random.below(json.size()), 1, bytes));
  }
}

}  // namespace
}  // namespace tokendraw::test
