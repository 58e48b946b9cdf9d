// Reading requests as people and other engines write them.
#include <gmock/gmock.h>

#include <array>
#include <utility>

#include "support/row.h"
#include "support/toy_vocabulary.h"
#include "tokendraw/tokendraw.hpp"

namespace tokendraw::test {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;
using Tokens = std::vector<Token>;

Settings read(std::string_view json, const Vocabulary* vocabulary = nullptr) {
  return Request::from_json(json, kToyVocabulary.size(), vocabulary).settings();
}

std::string refusal(std::string_view json, const Vocabulary* vocabulary = nullptr) {
  try {
    read(json, vocabulary);
  } catch (const Error& error) {
    return error.what();
  }
  return "(accepted)";
}

std::string stages(std::string_view json) {
  const Request request = Request::from_json(json, 1000);
  std::string names;
  for (const Stage stage : request.stages()) {
    names.append(names.empty() ? "" : " ").append(name_of(stage));
  }
  return names;
}

TEST(Request, LeavesEveryStageOffByDefault) { EXPECT_EQ(stages("{}"), ""); }

TEST(Request, ReadsEverySpellingOfOneValue) {
  for (const char* json :
       {R"({"top_k": 40})", R"({"Top-K": 40})", R"({"topK": 40.0})", R"({"TOP_K": 4e1})",
        R"({"top_k": "40"})", R"({"top_k": 40, "top-k": 40.0})", R"({"top_k": 40, "top_p": null})",
        "\xEF\xBB\xBF{\r\n\"top_k\": 40\r\n}\r\n", R"({"extra_body": {"top_k": 40}})"}) {
    EXPECT_EQ(read(json).top_k, 40) << json;
  }
  EXPECT_EQ(read(R"({"top_k": 1e30})").top_k, std::numeric_limits<std::int32_t>::max());
}

TEST(Request, ReadsSeedsOfEveryWidth) {
  EXPECT_EQ(parse_settings(R"({"seed": -1})").seed, std::nullopt);
  EXPECT_EQ(read(R"({"seed": 42.0})").seed, 42U);
  EXPECT_EQ(read(R"({"seed": -2})").seed, ~std::uint64_t{1});
  EXPECT_EQ(read(R"({"seed": 18446744073709551615})").seed, ~std::uint64_t{0});
}

TEST(Request, ReadsEveryFormOfLogitBias) {
  for (const char* bias : {R"([[4, 1.5], [5, false]])", R"({"4": 1.5, "5": false, "6": null})",
                           R"({"4": 1.5, "5": -Infinity})", R"({"4": "1.5", "5": "-inf"})",
                           R"([["ab", 1.5], ["\n", false]])", R"({"ab": 1.5, "\n": -1e99})",
                           R"([{"token": 4, "bias": 1.5}, {"token": 5, "bias": null}])"}) {
    EXPECT_THAT(read(std::string(R"({"logit_bias": )") + bias + "}", &kToyVocabulary).logit_bias,
                UnorderedElementsAre(FieldsAre(4, 1.5F), FieldsAre(5, -kInf)))
        << bias;
  }
  EXPECT_THAT(read(R"({"sequence_bias": [[[4], 1.5]], "suppress_tokens": [5]})").logit_bias,
              UnorderedElementsAre(FieldsAre(4, 1.5F), FieldsAre(5, -kInf)));
}

TEST(Request, TokenizesText) {
  const Settings settings = read(R"({
    "bad_words": ["a"], "xtc_protected_tokens": ["\n", 0], "reasoning_budget_tokens": 9,
    "reasoning_budget_start_tag": "<think>", "reasoning_budget_end_tags": ["\n</think>"],
    "dry_sequence_breakers": [":", [1, 2], 7]})",
                                 &kToyVocabulary);
  EXPECT_THAT(settings.bad_words_ids, ElementsAre(Tokens{1}, Tokens{3}));
  EXPECT_EQ(settings.xtc_protected_tokens, (Tokens{5, 0}));
  EXPECT_EQ(read(R"({"stop_token_ids": ["2", "a"]})", &kToyVocabulary).stop_token_ids,
            (Tokens{2, 1}));
  EXPECT_EQ(
      read(R"({"penalty_exempt_tokens": ["\n", 0]})", &kToyVocabulary).get("penalty_exempt_tokens"),
      SettingValue(Tokens{5, 0}));
  EXPECT_EQ(settings.thinking_budget, 9);
  EXPECT_EQ(settings.get("thinking_start_tags"), SettingValue(std::vector<std::string>{"<think>"}));
  EXPECT_EQ(
      Request(settings, kToyVocabulary.size(), &kToyVocabulary).settings().thinking_end_tokens,
      (Tokens{5, 11}));
  EXPECT_THAT(*settings.dry_sequence_breakers, ElementsAre(":"));
  EXPECT_THAT(settings.dry_breaker_ids, ElementsAre(Tokens{1, 2}, Tokens{7}));
}

TEST(Request, LoadsALlamaServerBody) {
  EXPECT_EQ(stages(R"({
    "prompt": "Hi: {[", "n_predict": 64, "stream": true, "cache_prompt": true, "stop": ["\n"],
    "seed": 4294967295, "temperature": 0.8, "dynatemp_range": 0.0, "dynatemp_exponent": 1.0,
    "top_k": 40, "top_p": 0.95, "min_p": 0.05, "top_n_sigma": -1.0, "xtc_probability": 0.0,
    "xtc_threshold": 0.1, "typical_p": 1.0, "repeat_last_n": 64, "repeat_penalty": 1.0,
    "dry_multiplier": 0.0, "dry_base": 1.75, "dry_allowed_length": 2, "dry_penalty_last_n": -1,
    "dry_sequence_breakers": ["\n", ":", "\"", "*"], "mirostat": 0, "mirostat_tau": 5.0,
    "ignore_eos": false, "logit_bias": [], "n_probs": 0, "min_keep": 0, "grammar": "",
    "json_schema": {}, "lora": [], "id_slot": -1, "speculative.n_max": 16, "adaptive_target": -1,
    "reasoning_budget_tokens": -1, "reasoning_budget_end_tag": "</think>",
    "samplers": ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc",
                 "temperature"]})"),
            "top_k top_p min_p temperature");
}

TEST(Request, LoadsAnOpenAiBody) {
  const Settings settings = read(R"({
    "model": "m", "messages": [{"role": "user", "content": "Hi"}], "max_completion_tokens": 9,
    "temperature": 0.5, "presence_penalty": 0.25, "logprobs": true, "top_logprobs": 3, "n": 2,
    "response_format": {"type": "text"}, "stream_options": null, "tools": [], "user": "u"})");
  EXPECT_EQ(settings.temperature, 0.5);
  EXPECT_EQ(settings.presence_penalty, 0.25F);
  EXPECT_EQ(settings.n_probs, 3);
  EXPECT_EQ(read(R"({"logprobs": 5})").n_probs, 5);
  EXPECT_EQ(read(R"({"logprobs": true})").n_probs, 0);
  EXPECT_EQ(read(R"({"logprobs": false})").n_probs, std::nullopt);
}

TEST(Request, LoadsAGenerationConfig) {
  const Settings settings = read(R"({
    "_from_model_config": true, "bos_token_id": 1, "eos_token_id": [2, 3], "pad_token_id": 2,
    "do_sample": true, "num_beams": 1, "repetition_penalty": 1.25, "min_new_tokens": 4,
    "guidance_scale": 1.0, "bad_words_ids": null, "transformers_version": "4.46.0"})");
  EXPECT_EQ(settings.repeat_penalty, 1.25F);
  EXPECT_EQ(settings.min_tokens, 4);
  EXPECT_EQ(settings.stop_token_ids, (Tokens{2, 3}));
}

TEST(Request, DrawsTheBestTokenWhereDoSampleIsFalse) {
  Sequence sequence(Request::from_json(
      R"({"do_sample": false, "temperature": 5, "typical_p": 0.25, "samplers": ["typ_p"]})", 3));
  std::vector<Candidate> kept(3);
  const Draw draw = Sampler(3).draw(sequence, std::vector{-0.5F, -1.2F, -2.3F}, {.kept = kept});
  EXPECT_EQ(draw.token, 0);
  EXPECT_EQ(draw.n_kept, 1);
}

TEST(Request, OrdersStagesByDialect) {
  const std::string all = R"(", "repeat_penalty": 2, "dry_multiplier": 1, "top_n_sigma": 1,
    "top_h": 0.5, "top_k": 9, "tfs_z": 0.5, "typical_p": 0.5, "top_p": 0.5, "min_p": 0.5,
    "top_a": 0.5, "epsilon_cutoff": 0.5, "eta_cutoff": 0.5, "p_less": true, "xtc_probability": 1,
    "temperature": 2, "smoothing_factor": 1, "mirostat": 2, "logit_bias": [[1, 1]]})";
  EXPECT_EQ(stages(R"({"dialect": "llama.cpp)" + all),
            "logit_bias penalties dry top_n_sigma top_h top_k tail_free typical_p top_p min_p "
            "top_a epsilon eta p_less xtc temperature smoothing mirostat_2");
  EXPECT_EQ(stages(R"({"dialect": "vLLM)" + all),
            "logit_bias penalties dry temperature smoothing top_n_sigma top_h min_p top_k "
            "tail_free typical_p top_p top_a epsilon eta p_less xtc mirostat_2");
  EXPECT_EQ(stages(R"({"dialect": "transformers)" + all),
            "logit_bias penalties dry temperature smoothing top_n_sigma top_h top_k tail_free "
            "top_p min_p typical_p top_a epsilon eta p_less xtc mirostat_2");
}

TEST(Request, OrdersStagesByList) {
  const std::string set = R"({"top_k": 9, "top_p": 0.5, "top_a": 0.5, "top_h": 0.5,
    "temperature": 2, "adaptive_target": 0.5, "samplers": )";
  for (const char* list : {R"(["temp", "top-p"])", R"("tp")", R"("temperature;top_p")"}) {
    EXPECT_EQ(stages(set + list + "}"), "top_h temperature top_p top_a") << list;
  }
  EXPECT_EQ(stages(set + R"(["adaptive_p", "top_a", "top_k", "top_h"]})"),
            "top_a top_k top_h adaptive_p");
  EXPECT_EQ(stages(set + "[]}"), "top_h top_a");
}

TEST(Request, TakesAnAdaptiveTargetOfZeroForOffUnlessItIsListed) {
  EXPECT_EQ(stages(R"({"adaptive_target": 0, "temperature": 0.7})"), "temperature");
  EXPECT_EQ(stages(R"({"adaptive_target": 0, "mirostat": 2})"), "mirostat_2");
  EXPECT_EQ(stages(R"({"adaptive_target": 0, "samplers": ["adaptive_p"]})"), "adaptive_p");
}

TEST(Request, ListsWhatIsSetButOff) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"top_k": -1, "top_n_sigma": -1, "top_p": 0.5, "min_keep": 2, "temperature": 0})", ""},
      {R"({"samplers": ["top_k"], "temperature": 0, "dry_multiplier": 0.8})",
       "dry_multiplier: samplers does not name dry; temperature: samplers does not name temp"},
      {R"({"dry_multiplier": 1, "dry_base": 0.5})", "dry_multiplier: DRY needs"},
      {R"({"repeat_penalty": 2, "repeat_last_n": 0})", "repeat_penalty: the penalties need"},
      {R"({"xtc_probability": 1, "xtc_threshold": 0.6})", "xtc_probability: XTC needs"},
      {R"({"no_repeat_ngram_size": 2, "no_repeat_ngram_window": 0})", "no_repeat_ngram_size: "},
      {R"({"adaptive_target": 0})", "adaptive_target: adaptive-p needs"},
      {R"({"mirostat_tau": 3})", "mirostat_tau: mirostat is 0"},
      {R"({"top_k": 1, "min_keep": 3})", "min_keep: no cut"},
      {R"({"dynatemp_exponent": 2})", "dynatemp_exponent: dynatemp_range is 0"},
      {R"({"post_sampling_probs": true})", "post_sampling_probs: n_probs is unset"},
      {R"({"do_sample": false, "temperature": 0.7, "typical_p": 0.5})",
       "temperature: do_sample is false; typical_p: do_sample is false"},
  };
  for (const auto& [json, expected] : cases) {
    std::string listed;
    for (const auto& [setting, reason] : Request::from_json(json, 9).inactive()) {
      listed.append(setting).append(": " + reason + "; ");
    }
    EXPECT_THAT(listed, testing::StartsWith(expected)) << json;
    EXPECT_EQ(listed.empty(), *expected == '\0') << json;
  }
}

TEST(Request, ListsWhatItPassesOver) {
  const Request request = Request::from_json(
      R"({"max_tokens": 9, "stop": null, "top_k": 2, "extra_body": {"messages": [{"top_k": 3}]}})",
      9);
  EXPECT_THAT(request.passed_over(), UnorderedElementsAre("max_tokens", "messages"));
  EXPECT_EQ(request.settings().top_k, 2);
}

TEST(Request, RefusesWhatItLacksUnlessTheCallerHandlesIt) {
  const std::array<const char*, 3> cases[] = {
      {"text", R"({"format": {"type": "json_schema"}})", R"({"format": {"type": "text"}})"},
      {"text", R"({"format": {"type": "json_object"}})", R"({"verbosity": "low"})"},
      {"response_format", R"({"schema": {"type": "object"}})", R"({"type": "text"})"},
      {"tool_choice", R"("required")", R"("auto")"},
      {"tool_choice", R"({"type": "function", "name": "f"})", R"("none")"},
      {"function_call", R"({"name": "f"})", R"("auto")"},
      {"token_healing", "true", "false"},
      {"repetition_detection", R"({"max_pattern_size": 8})", R"({"max_pattern_size": 0})"},
      {"logprob_token_ids", "[1]", "[]"},
      {"prompt_logprobs", "0", "null"},
      {"a_field_of_my_own", "1", "null"},
  };
  for (const auto& [name, active, neutral] : cases) {
    const std::string start = std::string("{\"") + name + "\": ";
    EXPECT_THAT(refusal(start + active + "}"), HasSubstr(name));
    EXPECT_EQ(refusal(start + neutral + "}"), "(accepted)");
    const Request request =
        Request::from_json(start + active + "}", 9, nullptr, {.handled = {name}});
    EXPECT_THAT(request.passed_over(), ElementsAre(name));
  }
}

TEST(Request, OverridesReplaceASettingUnderAnyName) {
  const auto merged = [](const char* first, const char* second) {
    return parse_settings(first, nullptr, {.overrides = second});
  };
  for (const char* json :
       {R"({"Top-K": 3})", R"({"extra_body": {"topK": 3}})", R"({"top_k": []})"}) {
    EXPECT_EQ(merged(json, R"({"top_k": 2})").top_k, 2) << json;
  }
  EXPECT_EQ(merged(R"({"temp": 2, "top_k": 3})", R"({"temperature": 4, "top_k": null})").top_k, 3);
  EXPECT_EQ(merged(R"({"logprobs": 3})", R"({"n_probs": 2})").n_probs, 2);
  EXPECT_EQ(merged(R"({"top_logprobs": 3})", R"({"logprobs": 2})").n_probs, 2);
  EXPECT_EQ(merged(R"({"top_logprobs": 3})", R"({"logprobs": true})").n_probs, 3);
  EXPECT_NO_THROW(merged(R"({"num_beams": 4})", R"({"num_beams": 1})"));
}

TEST(Request, RefusalsNameTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"top_pp": 1})", "nearest known name is top_p"},
      {R"({"repitition_penalty": 1})", "nearest known name is repetition_penalty"},
      {R"({"\u001b[2J": 1})", R"("\u001b[2J")"},
      {R"({"repeat_penalty": 1.1, "repetition_penalty": 1.2})", "the same setting"},
      {R"({"top_k": 1, "top_k": 2})", R"("top_k" twice)"},
      {R"({"extra_body": {"top_k": 1, "top\u005fk": 2}})", R"("top_k" twice)"},
      {R"({"logit_bias": {"4": 1, "4": 2}})", R"("4" twice)"},
      {R"({"top_k": 1.5})", "top_k: expected a whole number"},
      {R"({"top_k": true})", "top_k: expected a number"},
      {R"({"top_p": "0,9"})", "top_p: expected a number"},
      {R"({"top_p": 95})", "top_p: must be from 0 to 1"},
      {R"({"temperature": NaN})", "temperature"},
      {R"({"presence_penalty": 1e39})", "presence_penalty: must be finite"},
      {R"({"repeat_penalty": 0})", "repeat_penalty: must be above 0"},
      {R"({"repeat_last_n": -2})", "repeat_last_n: must be at least -1"},
      {R"({"seed": 1e19})", "seed"},
      {R"({"dialect": "tgi"})", "dialect"},
      {R"({"samplers": ["top_kk"]})", "nearest known name is top_k"},
      {R"({"samplers": ["infill"]})", "infill"},
      {R"({"samplers": ["logit_bias"]})", "always runs first"},
      {R"({"logit_bias": [[1]]})", "logit_bias: expected [token, bias]"},
      {R"({"logit_bias": {"4294967297": 1}})", "logit_bias"},
      {R"({"logit_bias": {"ab": 1}})", "needs a vocabulary"},
      {R"({"bad_words_ids": [[]]})", "bad_words_ids"},
      {R"({"allowed_token_ids": [14]})", "allowed_token_ids: token 14"},
      {R"({"allowed_token_ids": []})", "allowed_token_ids"},
      {R"({"dry_multiplier": 1, "dry_sequence_breakers": [":"]})", "need a vocabulary"},
      {R"({"min_tokens": 3})", "needs stop_token_ids"},
      {R"({"thinking_budget": 3})", "needs thinking_end_tokens"},
      {R"({"mirostat": 1, "adaptive_target": 0.5})", "adaptive_target"},
      {R"({"num_beams": 4})", "num_beams"},
      {R"({"sequence_bias": [[[1, 99], 1]]})", "sequence_bias: token 99"},
      {R"({"grammar": "root ::= \"a\""})", "mask"},
      {"[]", "must be a JSON object"},
      {"{\n\"top_k\": 1,}", "line 2"},
      {"", "not valid JSON"},
  };
  for (const auto& [json, cause] : cases) EXPECT_THAT(refusal(json), HasSubstr(cause)) << json;
  EXPECT_THAT(refusal({"\xFF\xFE{\0}\0", 6}), HasSubstr("UTF-16"));
}

TEST(Request, HoldsItsLimits) {
  const auto nested = [](int levels) {
    return R"({"metadata":)" + std::string(levels - 1, '[') + std::string(levels - 1, ']') + "}";
  };
  EXPECT_EQ(refusal(nested(32)), "(accepted)");
  EXPECT_THAT(refusal(nested(33)), HasSubstr("32 levels"));

  std::string largest = R"({"prompt":")" + std::string((16 << 20) - 13, '[') + "\"}";
  EXPECT_EQ(refusal(largest), "(accepted)");
  EXPECT_THAT(refusal(largest += ' '), HasSubstr("16 MiB"));

  const auto list = [](const char* field, const std::string& item, int count) {
    std::string json = std::string("{\"") + field + "\": [" + item;
    while (--count > 0) json += "," + item;
    return json + "]}";
  };
  EXPECT_EQ(refusal(list("bad_words_ids", "[1]", 1 << 16)), "(accepted)");
  EXPECT_THAT(refusal(list("bad_words", "[1]", (1 << 16) + 1)), HasSubstr("65536 entries"));
  EXPECT_THAT(refusal(list("samplers", R"("dry")", 257)), HasSubstr("256 entries"));
  EXPECT_THAT(refusal(list("stop_token_ids", "1", 1 << 20)), HasSubstr("1048576 values"));
  EXPECT_EQ(refusal(list("prompt", "1", 1 << 21)), "(accepted)");
  EXPECT_THAT(refusal(list("stop_token_ids", R"("a")", 40'000), &kToyVocabulary),
              HasSubstr("32768 texts"));
  EXPECT_THROW(Request({.bad_words_ids = {Tokens(257)}}, 9), Error);
  EXPECT_THROW(Request({.dry_breaker_ids = std::vector((1 << 16) + 1, Tokens(1))}, 9), Error);

  EXPECT_THROW(Request({}, 0), Error);
  EXPECT_THROW(Request({}, kMaxVocabulary + 1), Error);
  EXPECT_THROW(Request({.dry_sequence_breakers = std::vector<std::string>(257, "a")}, 9), Error);
  EXPECT_NO_THROW(Request({.dry_breaker_ids = {Tokens(256)}}, 9));
  EXPECT_THROW(Request({.dry_breaker_ids = {Tokens(257)}}, 9), Error);
  EXPECT_THROW(Request({.thinking_end_tokens = Tokens(257)}, 9), Error);
}

// The tokens that DRY penalises after `history`.
Tokens penalised(const std::string& breakers, const Tokens& history, const Vocabulary& vocabulary) {
  const std::string json = R"({"dry_multiplier": 1, "dry_sequence_breakers": )" + breakers + "}";
  Sequence sequence(Request::from_json(json, vocabulary.size(), &vocabulary));
  sequence.accept(history);
  const std::vector<float> zeros(vocabulary.size());
  std::vector<float> processed(zeros.size());
  Sampler(vocabulary.size()).draw(sequence, zeros, {.processed = processed});
  Tokens tokens;
  for (Token id = 0; id < vocabulary.size(); ++id) {
    if (processed[id] < 0) tokens.push_back(id);
  }
  return tokens;
}

TEST(Breakers, StringsMatchInsideAndAcrossTokens) {
  EXPECT_EQ(penalised("[]", {1, 6, 2, 1, 6}, kToyVocabulary), Tokens{2});
  EXPECT_EQ(penalised("null", {1, 6, 2, 1, 6}, kToyVocabulary), Tokens{});  // "x\ny" holds "\n"
  EXPECT_EQ(penalised(R"(["#!"])", {8, 13, 2, 8, 13}, kToyVocabulary), Tokens{});  // "b#", "!"
  EXPECT_EQ(penalised(R"(["#!"])", {8, 12, 2, 8, 12}, kToyVocabulary), Tokens{2});
}

TEST(Breakers, ASecondRequestResolvesNothing) {
  int calls = 0;
  const Vocabulary vocabulary = toy_vocabulary(&calls);
  const Tokens history{8, 13, 2, 8, 13};
  penalised(R"(["#!"])", history, vocabulary);
  ASSERT_GT(std::exchange(calls, 0), 0);
  EXPECT_EQ(penalised(R"(["#!"])", history, Vocabulary(vocabulary)), Tokens{});
  EXPECT_EQ(calls, 0);
  EXPECT_EQ(penalised(R"(["#a"])", history, vocabulary), Tokens{2});
}

}  // namespace
}  // namespace tokendraw::test
