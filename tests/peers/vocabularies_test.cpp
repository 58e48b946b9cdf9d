// Text in settings, on the real vocabularies in llama.cpp's source, against the decoded text.
#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>

#include "request/compiled.h"
#include "support/random.h"
#include "tokendraw/llama.hpp"

namespace tokendraw::test {
namespace {

using Tokens = std::vector<Token>;
using ::testing::ElementsAre;
using ::testing::FieldsAre;

class RealVocabulary {
 public:
  explicit RealVocabulary(const std::string& path)
      : model_(load(path)), vocabulary_(llama::make_vocabulary(vocab())) {}

  static RealVocabulary named(const std::string& name) {
    return RealVocabulary(TOKENDRAW_VOCABULARIES "/ggml-vocab-" + name + ".gguf");
  }

  [[nodiscard]] const llama_vocab* vocab() const { return llama_model_get_vocab(model_.get()); }
  [[nodiscard]] const Vocabulary& vocabulary() const { return vocabulary_; }

  [[nodiscard]] Settings read(const char* field, const nlohmann::json& value) const {
    return parse_settings(nlohmann::json{{field, value}}.dump(), &vocabulary_);
  }

  [[nodiscard]] Tokens spelling_of(const std::string& text) const {
    return read("xtc_protected_tokens", text).xtc_protected_tokens;
  }

  [[nodiscard]] std::string decoded(const Tokens& tokens) const {
    std::string text;
    for (const Token token : tokens) text += vocabulary_.text(token);
    return text;
  }

 private:
  static llama_model_ptr load(const std::string& path) {
    llama_log_set([](ggml_log_level, const char*, void*) {}, nullptr);
    llama_model_params parameters = llama_model_default_params();
    parameters.vocab_only = true;
    llama_model_ptr model(llama_model_load_from_file(path.c_str(), parameters));
    if (!model) throw Error("`make models` writes " + path);
    return model;
  }

  llama_model_ptr model_;
  Vocabulary vocabulary_;
};

bool has_attribute(const RealVocabulary& real, Token token, llama_token_attr attribute) {
  return (llama_vocab_get_attr(real.vocab(), token) & attribute) != 0;
}

// The file's own piece says what each token adds.
void check_texts(const RealVocabulary& real) {
  const auto is_byte = [&](Token token) {
    return has_attribute(real, token, LLAMA_TOKEN_ATTR_BYTE);
  };
  const bool is_byte_level =
      llama_vocab_type(real.vocab()) == LLAMA_VOCAB_TYPE_BPE &&
      std::ranges::none_of(std::views::iota(0, real.vocabulary().size()), is_byte);
  const std::string_view space = is_byte_level ? "Ġ" : "▁";
  for (Token token = 0; token < real.vocabulary().size(); ++token) {
    const std::string piece = llama_vocab_get_text(real.vocab(), token);
    std::string expected = piece;
    if (is_byte(token)) {
      expected = {static_cast<char>(std::stoi(piece.substr(3), nullptr, 16))};
    } else if (has_attribute(real, token, LLAMA_TOKEN_ATTR_NORMAL)) {
      for (std::size_t at = 0; (at = expected.find(space)) != std::string::npos;)
        expected.replace(at, space.size(), " ");
      // Byte-level BPE has an alphabet of its own for the other bytes.
      const auto is_ascii = [](char byte) { return (byte & 0x80) == 0; };
      if (is_byte_level && !std::ranges::all_of(expected, is_ascii)) continue;
    } else if (!has_attribute(real, token, LLAMA_TOKEN_ATTR_CONTROL)) {
      continue;
    }
    ASSERT_EQ(real.vocabulary().text(token), expected) << "token " << token;
  }
}

void check_control_tokens(const RealVocabulary& real) {
  // Some control tokens swallow the spaces beside them. WordPiece has no token for a lone space.
  const char* lead = llama_vocab_type(real.vocab()) == LLAMA_VOCAB_TYPE_WPM ? "a" : "a ";
  int n_controls = 0;
  for (Token token = 0; token < real.vocabulary().size(); ++token) {
    if (!has_attribute(real, token, LLAMA_TOKEN_ATTR_CONTROL)) continue;
    const std::string name(real.vocabulary().text(token));
    ASSERT_THAT(real.spelling_of(name), ElementsAre(token)) << name;
    const std::string text = std::string(lead).append(name).append(" the").append(name).append("s");
    const Tokens tokens = real.spelling_of(text);
    ASSERT_EQ(real.decoded(tokens), text);
    ASSERT_EQ(std::ranges::count(tokens, token), 2) << text;
    if (++n_controls == 40) break;
  }
  EXPECT_GT(n_controls, 0);
}

// Any whole characters that some tokens spell can be spelt.
void check_spellings(const RealVocabulary& real) {
  Random random(1);
  int n_checked = 0;
  for (int round = 0; round < 150; ++round) {
    const int n_tokens = random.between(1, 5);
    const std::string text =
        real.decoded(random.tokens(n_tokens, round % 2 == 0 ? 1500 : real.vocabulary().size()));
    using Handler = nlohmann::json::error_handler_t;
    const nlohmann::json json = text;
    if (json.dump(-1, ' ', false, Handler::ignore) != json.dump(-1, ' ', false, Handler::replace))
      continue;
    ASSERT_EQ(real.decoded(real.spelling_of(text)), text);
    ++n_checked;
  }
  EXPECT_GT(n_checked, 75);
}

void check_bad_words(const RealVocabulary& real) {
  for (const std::string word :
       {"the", "unbelievably", "once upon", "tapestry", "\n", "霧", "🦙"}) {
    for (const char* before : {"so ", "so\n", "so ("}) {
      const Tokens tokens = real.vocabulary().tokenize(before + word + " it is");
      // A word counts where it starts and ends with a token, or with a token's space before it.
      bool is_there = false;
      for (auto first = tokens.begin(); first != tokens.end(); ++first) {
        for (auto end = first; end++ != tokens.end();) {
          const std::string text = real.decoded({first, end});
          is_there |= text == word || text == " " + word;
        }
      }
      if (!is_there) continue;
      bool is_banned = false;
      for (const Tokens& banned : real.read("bad_words", {word}).bad_words_ids)
        is_banned |= !std::ranges::search(tokens, banned).empty();
      EXPECT_TRUE(is_banned) << before << word;
    }
  }
}

// Some of the other characters share their first bytes with a breaker.
void check_breakers(const RealVocabulary& real) {
  const std::vector<std::string> breakers{"霧", "🦙", "។", "é", ":"};
  const std::vector<std::string> others{"霜", "🦚", "៕", "è", "の", "。", "雨", " ", "a", "\n"};
  const Request request({.dry_multiplier = 1, .dry_sequence_breakers = breakers},
                        real.vocabulary().size(), &real.vocabulary());
  Random random(2);
  int n_broken = 0;
  for (int round = 0; round < 200; ++round) {
    std::string text;
    for (int i = 0; i < 5; ++i) {
      const auto& choices = i == 2 && round % 2 == 0 ? breakers : others;
      text += choices[random.below(static_cast<int>(choices.size()))];
    }
    const Tokens tokens = real.vocabulary().tokenize(text);
    const auto size = static_cast<int>(tokens.size());
    bool is_broken = false;
    each_breaker(request.impl().program.breakers, tokens.data(), 0, size, size,
                 [&](int /*at*/, int /*size*/) { return is_broken = true; });
    const std::string decoded = real.decoded(tokens);
    const auto is_there = [&](const std::string& breaker) {
      return decoded.find(breaker) != std::string::npos;
    };
    ASSERT_EQ(is_broken, std::ranges::any_of(breakers, is_there)) << text;
    n_broken += is_broken ? 1 : 0;
  }
  EXPECT_GT(n_broken, 10);
}

// Spells texts from some letters at random: each token is any that the rest of the text starts
// with.
class Speller {
 public:
  Speller(const Vocabulary& vocabulary, std::string_view letters) {
    for (Token token = 0; token < vocabulary.size(); ++token) {
      const std::string_view text = vocabulary.text(token);
      if (!text.empty() && text.find_first_not_of(letters) == std::string_view::npos)
        tokens_.emplace(text, token);
    }
  }

  // Empty where the vocabulary lacks a letter.
  Tokens spell(std::string_view text) {
    Tokens tokens;
    while (!text.empty()) {
      std::vector<std::string_view> choices;
      for (std::size_t size = 1; size <= text.size(); ++size) {
        if (tokens_.contains(text.substr(0, size))) choices.push_back(text.substr(0, size));
      }
      if (choices.empty()) return {};
      const std::string_view piece = choices[random_.below(choices.size())];
      tokens.push_back(tokens_[piece]);
      text.remove_prefix(piece.size());
    }
    return tokens;
  }

 private:
  std::map<std::string_view, Token> tokens_;
  Random random_{3};
};

// After each prefix of a text, exactly the tokens that would put a phrase into it are banned.
void check_phrases(const RealVocabulary& real) {
  const Vocabulary& vocabulary = real.vocabulary();
  const Request request =
      Request::from_json(R"({"banned_strings": ["a SHIVER", "ver d", "🦙!", "tapestry"]})",
                         vocabulary.size(), &vocabulary);
  const auto holds_one = [](std::string text) {
    for (char& byte : text) byte = byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte + 32) : byte;
    return std::ranges::any_of(
        std::array{"a shiver", "ver d", "🦙!", "tapestry"},
        [&](const char* phrase) { return text.find(phrase) != std::string::npos; });
  };
  Speller speller(vocabulary, "A ShIvenrso🦙tap");
  Sampler sampler(vocabulary.size());
  const std::vector<float> flat(vocabulary.size());
  std::vector<float> processed(vocabulary.size());
  for (const char* start : {"A ShIve", "never", "so 🦙", " tap"}) {
    Sequence sequence(request);
    const Tokens tokens = speller.spell(start);
    sequence.accept(tokens);
    sampler.draw(sequence, flat, {.processed = processed});
    const std::string text = real.decoded(tokens);
    for (Token token = 0; token < vocabulary.size(); ++token) {
      // Most tokens have no letter that could end a phrase.
      const std::string_view piece = vocabulary.text(token);
      const bool may_end = piece.find_first_of("rRdD!yY") != std::string_view::npos;
      ASSERT_EQ(processed[token] == -kInfinity, may_end && holds_one(text + std::string(piece)))
          << start << '|' << piece;
    }
  }
}

void check_tags(const RealVocabulary& real) {
  const Vocabulary& vocabulary = real.vocabulary();
  const Request request = Request::from_json(
      R"({"thinking_budget": 99, "thinking_start_tokens": "<think>", "thinking_end_tags": ["</think>", "<call"]})",
      vocabulary.size(), &vocabulary);
  Speller speller(vocabulary, "so </think>\n.xcal");
  for (const char* text :
       {"so <think>\n", "<think>ok.</think>\n\n", "<think>x<call>", "<think></thin"}) {
    for (int round = 0; round < 20; ++round) {
      Sequence sequence(request);
      for (const Token token : speller.spell(text)) {
        sequence.accept(token);
        const std::string decoded =
            real.decoded({sequence.history().begin(), sequence.history().end()});
        const auto has = [&](const char* tag) { return decoded.find(tag) != std::string::npos; };
        ASSERT_EQ(sequence.is_thinking(), has("<think>") && !has("</think>") && !has("<call"))
            << decoded;
      }
    }
  }
}

void check_all(const RealVocabulary& real) {
  check_texts(real);
  check_control_tokens(real);
  check_spellings(real);
  check_bad_words(real);
  check_breakers(real);
  check_phrases(real);
  check_tags(real);
}

class Vocabularies : public ::testing::TestWithParam<const char*> {};

// Loading takes most of the time, so each is loaded once.
TEST_P(Vocabularies, ResolveTextAsItDecodes) { check_all(RealVocabulary::named(GetParam())); }

INSTANTIATE_TEST_SUITE_P(LlamaCpp, Vocabularies,
                         ::testing::Values("aquila", "baichuan", "bert-bge", "command-r",
                                           "deepseek-coder", "deepseek-llm", "falcon", "gemma-4",
                                           "gpt-2", "gpt-neox", "llama-bpe", "llama-spm", "mpt",
                                           "nomic-bert-moe", "phi-3", "qwen2", "qwen35", "refact",
                                           "starcoder"));

TEST(SmolLm2, AControlTokenIsOneTokenInEveryField) {
  const RealVocabulary real(TOKENDRAW_MODEL);
  check_all(real);
  const std::string name = "<|im_end|>";
  EXPECT_THAT(real.read("bad_words", {name}).bad_words_ids, ElementsAre(Tokens{2}));
  EXPECT_THAT(real.read("stop_token_ids", {name}).stop_token_ids, ElementsAre(2));
  EXPECT_THAT(real.read("logit_bias", {{name, 1}}).logit_bias, ElementsAre(FieldsAre(2, 1)));
  EXPECT_THAT(real.read("suppress_tokens", {name}).logit_bias,
              ElementsAre(FieldsAre(2, -kInfinity)));
}

TEST(SentencePiece, NoSpaceJoinsASettingsText) {
  const RealVocabulary real = RealVocabulary::named("llama-spm");
  EXPECT_THAT(real.read("bad_words", {"\n", "the"}).bad_words_ids,
              ElementsAre(Tokens{13}, Tokens{1552}, Tokens{278}));
  EXPECT_EQ(real.read("allowed_token_ids", {"\n"}).allowed_token_ids, Tokens{13});
  EXPECT_EQ(real.read("stop_token_ids", {"\n"}).stop_token_ids, Tokens{13});
  // SillyTavern's form means the word after a space.
  const auto words = nlohmann::json::parse(R"([{"text": "the", "value": 1}])");
  EXPECT_THAT(real.read("logit_bias", words).logit_bias, ElementsAre(FieldsAre(278, 1)));
}

}  // namespace
}  // namespace tokendraw::test
