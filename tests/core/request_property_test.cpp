// Whatever a request holds, it is read or refused in one clean line. RC_PARAMS sets the seed.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "request/fields.h"
#include "request/foreign_fields.h"
#include "support/toy_vocabulary.h"
#include "tokendraw/tokendraw.hpp"

namespace tokendraw::test {
namespace {

std::string any_value(int depth) {
  const int form = *rc::gen::resize(100, rc::gen::inRange(0, depth < 3 ? 5 : 3));
  if (form == 3) return "[" + any_value(depth + 1) + "," + any_value(depth + 1) + "]";
  if (form == 4) return R"({"1":)" + any_value(depth + 1) + "}";
  return *rc::gen::element<const char*>("0", "1", "2", "-1", "0.5", "1e38", "1e300", "-1e300", "[]",
                                        "99999999999", "true", "false", "null", "NaN", "-Infinity",
                                        R"("")", R"("ab")", R"("top_k")", R"("\u0007\u00e9")");
}

void check_read_or_refused(const std::string& json) {
  static const Vocabulary vocabulary = toy_vocabulary();
  static Sampler sampler(vocabulary.size());
  try {
    Sequence sequence(Request::from_json(json, vocabulary.size(), &vocabulary));
    sequence.accept(std::vector<Token>{1, 2, 1, 2});
    const Draw draw = sampler.draw(sequence, std::vector<float>(vocabulary.size(), 1));
    RC_ASSERT(draw.status == Status::no_candidate ||
              (draw.token >= 0 && draw.token < vocabulary.size()));
  } catch (const Error& error) {
    const std::string_view message = error.what();
    RC_ASSERT(message.size() < 300U);
    RC_ASSERT(std::ranges::all_of(message, [](char c) { return c >= ' ' && c <= '~'; }));
  }
}

std::string any_request() {
  std::vector<std::string_view> names{"logprobs", "sequence_bias", "bad_words", "extra_body"};
  for (const Field& field : kFields) names.push_back(field.name);
  names.push_back(kLackingFields[0].name);
  const auto member = [&] {
    return "\"" + std::string(*rc::gen::elementOf(names)) + "\":" + any_value(0);
  };
  return "{" + member() + (*rc::gen::arbitrary<bool>() ? "," + member() : "") + "}";
}

TEST(RequestProperty, AnyValueInAnyField) {
  EXPECT_TRUE(rc::check([] { check_read_or_refused(any_request()); }));
}

TEST(RequestProperty, AnyDamageToTheText) {
  EXPECT_TRUE(rc::check([](unsigned place, const std::string& bytes) {
    std::string json = any_request();
    check_read_or_refused(json.replace(place % json.size(), 1, bytes));
  }));
}

}  // namespace
}  // namespace tokendraw::test
