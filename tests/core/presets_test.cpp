// Front ends' presets and bodies, in samples of each one's shape.
#include <gmock/gmock.h>

#include "support/row.h"
#include "support/toy_vocabulary.h"
#include "tokendraw/tokendraw.hpp"

namespace tokendraw::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::FloatEq;
using testing::HasSubstr;
using testing::Not;
using Tokens = std::vector<Token>;

Request load(std::string_view text, const std::string& dialect = "") {
  const std::string overrides = dialect.empty() ? "" : R"({"dialect": ")" + dialect + "\"}";
  return Request::from_json(text, kToyVocabulary.size(), &kToyVocabulary, {.overrides = overrides});
}

Settings read_preset(std::string_view text, const std::string& dialect = "") {
  return load(text, dialect).settings();
}

std::string preset_stages(std::string_view text, const std::string& dialect = "") {
  const Request request = load(text, dialect);
  std::string names;
  for (const Stage stage : request.stages())
    names.append(names.empty() ? "" : " ").append(name_of(stage));
  return names;
}

std::string preset_refusal(std::string_view text, const std::string& dialect = "") {
  try {
    load(text, dialect);
  } catch (const Error& error) {
    return error.what();
  }
  return "(accepted)";
}

// What the request makes of a row of sixes.
std::vector<float> processed(std::string_view text, const Tokens& prompt,
                             const Tokens& output = {}) {
  constexpr int kWidth = 6;
  Sequence sequence(Request::from_json(text, kWidth));
  sequence.accept_prompt(prompt);
  sequence.accept(output);
  std::vector<float> row(kWidth);
  Sampler(kWidth).draw(sequence, std::vector<float>(kWidth, 6), {.processed = row});
  return row;
}

Tokens live(std::string_view text, const Tokens& prompt, const Tokens& output = {}) {
  const std::vector<float> row = processed(text, prompt, output);
  Tokens tokens;
  for (Token id = 0; id < std::ssize(row); ++id) {
    if (row[id] != -kInf) tokens.push_back(id);
  }
  return tokens;
}

const std::string kEveryStage = R"("repeat_penalty": 2, "dry_multiplier": 1, "top_n_sigma": 1,
  "top_k": 9, "tfs": 0.5, "typical": 0.5, "top_p": 0.5, "min_p": 0.5, "top_a": 0.5,
  "epsilon_cutoff": 0.5, "eta_cutoff": 0.5, "xtc_probability": 1, "temp": 2, "smoothing_factor": 1})";

TEST(Dialects, HaveTheirEnginesOrders) {
  EXPECT_EQ(preset_stages("{" + kEveryStage, "koboldcpp"),
            "dry penalties top_k top_a tail_free typical_p top_p min_p epsilon eta temperature "
            "smoothing top_n_sigma xtc");
  EXPECT_EQ(preset_stages("{" + kEveryStage, "text-generation-webui"),
            "penalties dry top_n_sigma temperature smoothing top_k top_p typical_p epsilon eta "
            "tail_free top_a min_p xtc");
}

TEST(Dialects, LeaveOutWhatTheirEnginesSkipWithMirostat) {
  const std::string with_mirostat = R"({"mirostat": 2, )" + kEveryStage;
  EXPECT_EQ(preset_stages(with_mirostat, "koboldcpp"),
            "dry penalties temperature smoothing mirostat_2");
  EXPECT_THAT(load(with_mirostat, "koboldcpp").inactive(),
              Contains(FieldsAre("top_k", "koboldcpp skips top_k with mirostat")));
  const std::string yaml = "mirostat_mode: 2\ntemperature: 2\ntop_k: 3\nxtc_probability: 1\n";
  EXPECT_EQ(preset_stages(yaml), "temperature top_k mirostat_2");
  EXPECT_EQ(preset_stages(yaml + "temperature_last: true"), "top_k mirostat_2");
}

TEST(Kobold, APresetNeedsNoDialect) {
  const char* preset = R"({"temp": 0.6, "rep_pen": 1.25, "rep_pen_range": 512, "rep_pen_slope": 0.5,
    "top_p": 0.8, "min_p": 0.02, "top_a": 0.1, "top_k": 0, "typical": 1, "tfs": 0.9, "grammar": "",
    "sampler_order": [5, 2, 6, 0, 3, 1, 4], "mirostat": 0, "use_default_badwordsids": false})";
  EXPECT_EQ(preset_stages(preset), "temperature top_p min_p penalties tail_free top_a");
  const Settings settings = read_preset(preset);
  EXPECT_EQ(settings.dialect, Dialect::koboldcpp);
  EXPECT_EQ(settings.repeat_last_n, 512);
  EXPECT_EQ(settings.get("repeat_slope"), SettingValue(0.5F));
  EXPECT_THAT(preset_refusal(R"({"sampler_order": [7]})"), HasSubstr("from 0 to 6"));
  EXPECT_THAT(preset_refusal(R"({"sampler_order": [0], "top_a": 0.5})"), HasSubstr("top_a"));
}

TEST(Kobold, ABodyHasItsOwnNeutralValues) {
  const Settings settings =
      read_preset(R"({"prompt": "Hi", "max_context_length": 2048, "max_length": 80,
    "rep_pen": 1.1, "rep_pen_range": 0, "dry_multiplier": 0.8, "dry_penalty_last_n": 0,
    "sampler_seed": 5, "ban_eos_token": true, "custom_token_bans": "3, 4", "banned_tokens": [],
    "xtc_probability": 0.5, "stop_sequence": ["\n"]})");
  EXPECT_EQ(settings.repeat_last_n, 1);
  EXPECT_EQ(settings.dry_penalty_last_n, -1);
  EXPECT_THAT(settings.dry_sequence_breakers, testing::Optional(testing::IsEmpty()));
  EXPECT_EQ(settings.xtc_threshold, 0.2F);
  EXPECT_EQ(settings.seed, 5U);
  EXPECT_TRUE(settings.ignore_eos);
  EXPECT_THAT(settings.logit_bias, ElementsAre(FieldsAre(3, -kInf), FieldsAre(4, -kInf)));
  EXPECT_THAT(settings.passed_over, Contains("max_length"));
  EXPECT_EQ(read_preset(R"({"banned_tokens": ["a phrase"]})").get("banned_strings"),
            SettingValue(std::vector<std::string>{"a phrase"}));
}

TEST(Webui, APresetIsYaml) {
  const Settings settings = read_preset(
      "\xEF\xBB\xBF# mine\r\ntop_p: .5\r\neta_cutoff: 12.5\r\nepsilon_cutoff: 2.0e+0\r\n"
      "do_sample: True\r\nrepetition_penalty_range: 0\r\ndry_multiplier: 1\r\ntop_k: ~\r\n"
      "seed: 18446744073709551615\r\ndry_sequence_breakers: '\"\\n\", \":\"'\r\n");
  EXPECT_EQ(settings.dialect, Dialect::text_generation_webui);
  EXPECT_EQ(settings.top_p, 0.5F);
  EXPECT_FLOAT_EQ(settings.eta_cutoff, 0.00125F);
  EXPECT_FLOAT_EQ(settings.epsilon_cutoff, 0.0002F);
  EXPECT_EQ(settings.repeat_last_n, -1);
  EXPECT_EQ(settings.dry_penalty_last_n, -1);
  EXPECT_EQ(settings.seed, ~std::uint64_t{0});
  EXPECT_THAT(*settings.dry_sequence_breakers, ElementsAre("\n", ":"));
  EXPECT_EQ(read_preset("dry_multiplier: 1").dry_penalty_last_n, 1024);
  EXPECT_EQ(read_preset("eta_cutoff: 0.5", "vllm").eta_cutoff, 0.5F);
  EXPECT_EQ(read_preset("stop_token_ids:\n- 2\n- a\n").stop_token_ids, (Tokens{2, 1}));
}

TEST(Webui, RefusesYamlThatIsNoRequest) {
  const std::pair<std::string, const char*> cases[] = {
      {"top_k: 1\ntop_k: 2", "twice"},
      {"top_k: 1\n  top_p: 2", "line 2"},
      {"top_k: 1\n---\ntop_k: 2", "one document"},
      {"top_k: &k 1\nmin_keep: *k", "alias"},
      {"? [1]\n: 2", "expected a name"},
      {"top_p: 0,5", "top_p: expected a number"},
      {"- 1", "YAML mapping"},
      {"# nothing", "YAML mapping"},
      {",", "YAML"},
      {"prompt: " + std::string(99, '[') + std::string(99, ']'), "32 levels"},
      {"prompt: " + std::string(256 << 10, 'a'), "256 KiB"}};
  for (const auto& [text, cause] : cases)
    EXPECT_THAT(preset_refusal(text), HasSubstr(cause)) << text;
}

TEST(Webui, RunsWhatItsListLeavesOutFirst) {
  const std::string set = "temperature: 2\ntop_k: 3\nmin_p: 0.1\nrepetition_penalty: 2\n";
  const std::string list = "sampler_priority: 'min_p\n\n  temperature, top_k'\n";
  EXPECT_EQ(preset_stages(set + list), "penalties min_p temperature top_k");
  EXPECT_EQ(preset_stages(set + list + "temperature_last: true"),
            "penalties min_p top_k temperature");
  EXPECT_THAT(preset_refusal("sampler_priority: [top_kk]"),
              HasSubstr("nearest known name is top_k"));
  EXPECT_THAT(
      preset_refusal(set + "presence_penalty: 1\n"
                           "sampler_priority: [repetition_penalty, top_k, presence_penalty]"),
      HasSubstr("penalties together"));
}

TEST(Webui, DynamicTemperatureNeedsItsSwitch) {
  const std::string ends = "temperature: 3\ndynatemp_low: 0.5\ndynatemp_high: 1.5\n";
  EXPECT_EQ(read_preset(ends).temperature, 3);
  EXPECT_EQ(read_preset(ends).dynatemp_range, 0);
  EXPECT_EQ(read_preset(ends + "dynamic_temperature: true").temperature, 1);
  EXPECT_EQ(read_preset(ends + "dynamic_temperature: true").dynatemp_range, 0.5F);
  EXPECT_THAT(preset_refusal("dynamic_temperature: true\ndynatemp_low: 2"),
              HasSubstr("dynatemp_high"));
}

const std::string kTextPreset = R"({"temp": 0.9, "temperature_last": false, "top_p": 0.8,
  "top_k": 30, "eta_cutoff": 3, "rep_pen": 1.1, "rep_pen_range": 0, "rep_pen_decay": 0,
  "rep_pen_slope": 1, "freq_pen": 0, "presence_pen": 0, "encoder_rep_pen": 1, "min_length": 4,
  "dynatemp": false, "min_temp": 0, "max_temp": 2, "dry_multiplier": 0.5, "dry_penalty_last_n": 0,
  "dry_sequence_breakers": "[\"\\n\", \"*\"]", "ban_eos_token": false, "ignore_eos_token": true,
  "grammar_string": "", "json_schema": {}, "negative_prompt": "", "rep_pen_size": 0,
  "sampler_priority": ["top_p", "temperature", "eta_cutoff", "top_k"],
  "samplers": ["top_p", "top_k", "tfs_z", "temperature"], "sampler_order": [6, 5, 0, 1, 2, 3, 4])";

TEST(SillyTavern, ATextPresetTakesTheDialectsList) {
  const std::string preset = kTextPreset + "}";
  EXPECT_THAT(preset_refusal(preset), AllOf(HasSubstr("--dialect"), Not(HasSubstr("errors"))));
  EXPECT_EQ(preset_stages(preset, "koboldcpp"),
            "min_tokens dry penalties temperature top_k top_p eta");
  EXPECT_EQ(preset_stages(preset, "text-generation-webui"),
            "min_tokens dry penalties top_p temperature eta top_k");
  EXPECT_EQ(preset_stages(preset, "llama.cpp"), "min_tokens top_p eta top_k temperature");
  EXPECT_EQ(preset_stages(preset, "vllm"), "min_tokens penalties dry temperature top_k top_p eta");
  for (const Dialect dialect : kDialects) {
    const Settings settings = read_preset(preset, std::string(name_of(dialect)));
    EXPECT_FLOAT_EQ(settings.eta_cutoff, 0.0003F);
    EXPECT_EQ(settings.min_tokens, 4);
    EXPECT_EQ(settings.temperature, 0.9);
    EXPECT_THAT(*settings.dry_sequence_breakers, ElementsAre("\n", "*"));
  }
  EXPECT_THAT(read_preset(preset, "koboldcpp").passed_over,
              testing::IsSupersetOf({"samplers", "sampler_priority", "temperature_last"}));
}

TEST(SillyTavern, AListThatIsOlderThanASamplerDoesNotTurnItOff) {
  EXPECT_EQ(preset_stages(R"({"rep_pen": 2, "xtc_probability": 1, "temp": 2, "top_k": 2,
                       "samplers": ["top_k", "temperature"], "sampler_order": [5, 0]})",
                          "llama.cpp"),
            "penalties top_k xtc temperature");
}

TEST(SillyTavern, ReadsItsBansAndBiases) {
  const Settings settings = read_preset(kTextPreset + R"(, "banned_tokens": "[7, 8]\nab",
    "logit_bias": [{"id": "x", "text": "a", "value": 1}, {"text": "{a}", "value": 2},
                   {"text": "[9]", "value": 3}]})",
                                        "vllm");
  EXPECT_THAT(settings.logit_bias,
              ElementsAre(FieldsAre(3, 1), FieldsAre(1, 2), FieldsAre(9, 3), FieldsAre(7, -kInf),
                          FieldsAre(8, -kInf), FieldsAre(4, -kInf)));
  EXPECT_EQ(read_preset(kTextPreset + R"(, "banned_tokens": "\"a phrase\""})", "vllm")
                .get("banned_strings"),
            SettingValue(std::vector<std::string>{"a phrase"}));
}

TEST(Bodies, TabbyApi) {
  const std::string body = R"({"prompt": "Hi", "temperature": 2, "min_p": 0.1, "rep_pen": 1.1,
    "penalty_range": 8, "repetition_decay": 4, "dry_range": 0, "min_length": 2, "min_temp": 1,
    "max_temp": 1, "adaptive_target": 1.0, "allowed_tokens": [], "banned_tokens": [5],
    "banned_strings": [], "xtc_probability": 0.5, "temperature_last": )";
  EXPECT_EQ(preset_stages(body + "false}"),
            "logit_bias min_tokens penalties temperature min_p xtc");
  EXPECT_EQ(preset_stages(body + "true}"), "logit_bias min_tokens penalties min_p temperature xtc");
  const Settings settings = read_preset(body + "true}");
  EXPECT_EQ(settings.penalize_prompt, true);
  EXPECT_EQ(settings.min_tokens, 2);
  EXPECT_EQ(settings.dry_penalty_last_n, -1);
  EXPECT_EQ(read_preset(R"({"min_temp": 1, "max_temp": 2})").dynatemp_range, 0.5F);
  EXPECT_EQ(read_preset(R"({"allowed_tokens": "1,2"})").allowed_token_ids, (Tokens{1, 2}));
}

TEST(Bodies, OllamaAndSglang) {
  EXPECT_EQ(
      preset_stages(R"({"model": "m", "keep_alive": "5m", "format": "", "options": {"num_ctx": 99,
                       "num_predict": 9, "temperature": 0.5, "top_p": 0.5, "repeat_penalty": 2}})"),
      "penalties top_p temperature");
  EXPECT_THAT(preset_refusal(R"({"format": "json"})"), HasSubstr("mask"));
  const char* sglang = R"({"text": "Hi", "return_logprob": true, "top_logprobs_num": 3,
    "sampling_params": {"max_new_tokens": 9, "temperature": 0.5, "top_k": -1, "top_p": 0.5,
                        "repetition_penalty": 2, "regex": null}})";
  EXPECT_EQ(preset_stages(sglang), "penalties temperature top_p");
  EXPECT_EQ(read_preset(sglang).penalize_prompt, false);
  EXPECT_EQ(read_preset(sglang).n_probs, 3);
}

TEST(Bodies, AGenerationConfigHasItsOwnDialect) {
  const char* config = R"({"transformers_version": "4.40.0", "temperature": 0.5, "top_p": 0.5})";
  EXPECT_EQ(preset_stages(config), "temperature top_p");
  EXPECT_EQ(preset_stages(config, "llama.cpp"), "top_p temperature");
}

TEST(Bodies, ADoubtAsksForTheDialect) {
  for (const char* body :
       {R"({"rep_pen": 1.1, "rep_pen_range": 0})", R"({"genkey": "k", "penalty_range": 8})",
        R"({"temperature_last": true, "eta_cutoff": 0.5})"}) {
    EXPECT_THAT(preset_refusal(body), HasSubstr("--dialect")) << body;
    EXPECT_EQ(preset_refusal(body, "koboldcpp"), "(accepted)") << body;
  }
}

TEST(Bodies, AnOverridesListReplacesEveryOther) {
  const Settings settings = parse_settings(R"({"sampler_order": [5, 0]})", nullptr,
                                           {.overrides = R"({"samplers": "k"})"});
  EXPECT_EQ(settings.dialect, Dialect::koboldcpp);
  EXPECT_THAT(*settings.samplers, ElementsAre(Stage::top_k));
}

TEST(Fading, TheSlopeSoftensTheOlderHalf) {
  const std::string start = R"({"repeat_penalty": 3, "repeat_last_n": 4, "repeat_slope": )";
  const Tokens history{0, 1, 3, 2, 3};
  EXPECT_THAT(processed(start + "0.5}", history), ElementsAre(6, 3, 2, 2, 6, 6));
  for (const char* off : {"0}", "1}", "3.4}"})
    EXPECT_THAT(processed(start + off, history), ElementsAre(6, 2, 2, 2, 6, 6));
  EXPECT_THAT(preset_refusal(start + R"(0.5, "repeat_decay": 2})"), HasSubstr("together"));
}

TEST(Fading, TheDecayReachesPastTheWindow) {
  const std::string start = R"({"repeat_last_n": 1, "repeat_decay": 4, )";
  const Tokens history{0, 1, 2, 1, 3};
  EXPECT_THAT(processed(start + R"("repeat_penalty": 5})", history),
              ElementsAre(6, 1.5F, 2, FloatEq(1.2F), 6, 6));
  EXPECT_THAT(processed(start + R"("frequency_penalty": 1, "presence_penalty": 2})", history),
              ElementsAre(6, 3.5F, 4.5F, 3, 6, 6));
}

TEST(Places, BiasesFollowTheirSequences) {
  const char* json = R"({"sequence_bias": [[[1, 2], 1], [[0, 1, 2], 2], [[2, 3], 4], [[5], 8]]})";
  EXPECT_THAT(processed(json, {0, 1}), ElementsAre(6, 6, 9, 6, 6, 14));
  EXPECT_THAT(processed(json, {1, 1}), ElementsAre(6, 6, 7, 6, 6, 14));
}

TEST(Places, MinLengthCountsThePrompt) {
  const std::string json = R"({"min_length": 3, "eos_token_id": 0)";
  EXPECT_THAT(live(json + "}", {1}, {1}), Not(Contains(0)));
  EXPECT_THAT(live(json + "}", {1, 1}, {1}), Contains(0));
  EXPECT_THAT(live(json + R"(, "min_new_tokens": 1})", {1}, {1}), Contains(0));
  EXPECT_THAT(load(json + R"(, "min_new_tokens": 1})").inactive(),
              Contains(FieldsAre("min_length", "min_tokens replaces it")));
}

TEST(Places, TokensAreForcedAndSuppressed) {
  const char* json = R"({"forced_bos_token_id": 4, "begin_suppress_tokens": [0, 1, 2],
    "forced_decoder_ids": [[2, null], [3, 1]], "forced_eos_token_id": [2, 5], "max_length": 6})";
  EXPECT_EQ(live(json, {0}), Tokens{4});
  EXPECT_EQ(live(json, {0}, {4}), (Tokens{3, 4, 5}));
  EXPECT_EQ(live(json, {0}, {4, 3}), Tokens{1});
  EXPECT_EQ(live(json, {0}, {4, 3, 1}).size(), 6U);
  EXPECT_EQ(live(json, {0}, {4, 3, 1, 1}), (Tokens{2, 5}));
  EXPECT_EQ(
      live(R"({"forced_eos_token_id": 2, "max_new_tokens": 2, "max_length": 3})", {0, 0, 0}, {1}),
      Tokens{2});
  EXPECT_THAT(load(R"({"forced_eos_token_id": 2})").inactive(),
              ElementsAre(FieldsAre("forced_eos_token_id", HasSubstr("max_length"))));
}

TEST(Places, ABannedTokenIsNotForced) {
  const char* json = R"({"forced_decoder_ids": [[1, 3]], "suppress_tokens": [3]})";
  EXPECT_EQ(live(json, {0}), (Tokens{0, 1, 2, 4, 5}));
  EXPECT_THAT(load(json).inactive(),
              ElementsAre(FieldsAre("forced_decoder_ids", HasSubstr("token 3 is banned"))));
}

TEST(Errors, ComeAllAtOnce) {
  EXPECT_THAT(preset_refusal(R"({"top_pp": 1, "num_beams": 2, "top_k": "x", "min_p": 7})"),
              AllOf(HasSubstr("4 errors"), HasSubstr("nearest known name is top_p"),
                    HasSubstr("num_beams: "), HasSubstr("top_k: expected a number"),
                    HasSubstr("min_p: must be from 0 to 1")));
  EXPECT_THAT(preset_refusal(R"({"top_p": 2, "stop_token_ids": [99]})"),
              AllOf(HasSubstr("top_p: "), HasSubstr("token 99")));
  EXPECT_THAT(preset_refusal(R"({"thinking_budget": 2, "allowed_token_ids": []})"),
              AllOf(HasSubstr("thinking_budget: "), HasSubstr("allowed_token_ids: ")));
}

TEST(Errors, ThoseThatDoNotFitALineAreNamedOrCounted) {
  const auto with_unknown = [](int count) {
    std::string yaml;
    for (int i = 0; i < count; ++i) yaml += "mine" + std::to_string(i) + "x: 1\n";
    return preset_refusal(yaml);
  };
  for (int i = 0; i < 20; ++i)
    EXPECT_THAT(with_unknown(20), HasSubstr("mine" + std::to_string(i) + "x"));
  EXPECT_THAT(with_unknown(500), AllOf(HasSubstr("500 errors"), testing::EndsWith(" more"),
                                       testing::SizeIs(testing::Lt(300))));
}

TEST(Errors, SuggestOnlyANameThatIsNear) {
  EXPECT_THAT(preset_refusal(R"({"tpo_k": 1})"), HasSubstr("nearest known name is top_k"));
  EXPECT_THAT(preset_refusal(R"({"rep_pn": 1})"), HasSubstr("nearest known name is rep_pen"));
  EXPECT_EQ(preset_refusal(R"({"colour": 1})"), R"(unknown setting "colour")");
  EXPECT_EQ(preset_refusal(R"({"x": 1})"), R"(unknown setting "x")");
  EXPECT_THAT(preset_refusal(R"({"samplers": ["infill"]})"), Not(HasSubstr("nearest")));
}

}  // namespace
}  // namespace tokendraw::test
