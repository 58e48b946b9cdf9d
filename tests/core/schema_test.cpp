// What the stages say of themselves, and settings by name.
#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

#include "request/foreign_fields.h"
#include "tokendraw/tokendraw.hpp"

namespace tokendraw::test {
namespace {

TEST(Schema, TheReleasedEnumeratorsKeepTheirStages) {
  using enum Stage;
  std::string names;
  for (const Stage stage : {allowed_token_ids,
                            logit_bias,
                            bad_words,
                            no_repeat_ngram,
                            min_tokens,
                            thinking_budget,
                            penalties,
                            dry,
                            top_n_sigma,
                            top_h,
                            top_k,
                            tail_free,
                            typical_p,
                            top_p,
                            min_p,
                            top_a,
                            epsilon,
                            eta,
                            p_less,
                            xtc,
                            temperature,
                            smoothing,
                            mirostat_1,
                            mirostat_2,
                            adaptive_p}) {
    names.append(name_of(stage)).append(" ");
  }
  EXPECT_EQ(names,
            "allowed_token_ids logit_bias bad_words no_repeat_ngram min_tokens thinking_budget "
            "penalties dry top_n_sigma top_h top_k tail_free typical_p top_p min_p top_a epsilon "
            "eta p_less xtc temperature smoothing mirostat_1 mirostat_2 adaptive_p ");
}

// A stage that follows a misspelt name would have no place.
TEST(Schema, EachDialectPlacesEveryStageOfTheMiddleOnce) {
  std::vector<Stage> middle;
  for (const StageInfo& info : stage_infos()) {
    EXPECT_EQ(stage_named(info.name), info.stage);
    if (info.position == Position::middle) middle.push_back(info.stage);
  }
  for (const Dialect dialect : kDialects) {
    const std::span order = default_order(dialect);
    EXPECT_THAT(std::vector(order.begin(), order.end()),
                testing::UnorderedElementsAreArray(middle));
  }
}

TEST(Schema, EveryNameReachesItsOwnSetting) {
  for (const SettingInfo& info : setting_infos()) {
    EXPECT_FALSE(info.help.empty()) << info.name;
    EXPECT_EQ(Settings().get(info.name), info.default_value) << info.name;
    for (const std::string_view alias : info.aliases) EXPECT_EQ(canonical_name(alias), info.name);
    if (!std::holds_alternative<float>(info.default_value)) continue;
    const auto value = static_cast<float>(std::max(info.range.low, 0.0) + 0.625);
    const Request request(Settings().set(info.name, value), 9);
    for (const SettingInfo& other : setting_infos()) {
      EXPECT_EQ(request.settings().get(other.name),
                &other == &info ? SettingValue(value) : other.default_value);
    }
  }
}

TEST(Schema, SettingByNameReplacesOrChangesNothing) {
  Settings settings{.stop_token_ids = {1}};
  settings.set("Top-K", 3).set("p_less", 1).set_json("stop_token_ids", "[2, 3]");
  EXPECT_THROW(settings.set_json("stop_token_ids", "[4, true]"), Error);
  EXPECT_THROW(settings.set("top_k", 1.5), Error);
  EXPECT_THROW(settings.set("top_kk", 1), Error);
  EXPECT_THROW(settings.set("max_tokens", 1), Error);
  EXPECT_TRUE(settings.top_k == 3 && settings.p_less);
  EXPECT_THAT(settings.stop_token_ids, testing::ElementsAre(2, 3));
  EXPECT_THROW(Request({.others = {{"top_k", 3}}}, 9), Error);
}

TEST(Docs, NameEachRefusedField) {
  std::ostringstream manual;
  manual << std::ifstream(TOKENDRAW_SOURCE_DIR "/docs/settings.md").rdbuf();
  for (const LackingField& field : kLackingFields) {
    EXPECT_TRUE(manual.str().find("`" + std::string(field.name) + "`") != std::string::npos)
        << field.name;
  }
}

}  // namespace
}  // namespace tokendraw::test
