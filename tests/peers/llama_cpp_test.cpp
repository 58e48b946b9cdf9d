// The installed llama.cpp as a second opinion, on every stage that it has. The rows are free of
// what docs/settings.md lists as differences: ties, -inf, exact hits and large vocabularies.
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>

#include "stock/chain.h"
#include "support/observation.h"
#include "tokendraw/llama.hpp"

namespace tokendraw::test {
namespace {

using Distribution = std::map<Token, double>;

// One request, run by both libraries on one history.
class Pair {
 public:
  Pair(const Request& request, Sampler& sampler)
      : sampler_(sampler), sequence_(request), chain_(llama::make_stock_chain(request)) {
    if (!chain_) throw Error("llama.cpp lacks a stage of this request");
  }

  void accept(std::span<const Token> tokens) {
    for (const Token token : tokens) llama_sampler_accept(chain_.get(), token);
    sequence_.accept(tokens);
  }

  // Compares the kept sets and probabilities; then both sides draw and accept llama.cpp's token.
  void step(const std::vector<float>& logits) {
    Token token = kNoToken;
    const Distribution theirs = apply_stock(logits, token);
    const Observation ours = observe(sampler_, sequence_, Row(logits), {.kept = n_vocab()});
    ASSERT_EQ(ours.kept().size(), theirs.size());
    double distance = 0;
    for (const Candidate& candidate : ours.kept()) {
      ASSERT_TRUE(theirs.contains(candidate.id)) << candidate.id;
      distance += std::abs(candidate.probability - theirs.at(candidate.id)) / 2;
    }
    ASSERT_LT(distance, 2e-5);

    const Settings& settings = sequence_.request().settings();
    const bool learns = settings.mirostat != 0 || settings.adaptive_target >= 0;
    for (std::uint32_t attempt = 0; learns; ++attempt) {
      if (sampler_.draw(sequence_, logits, {.attempt = attempt}).token == token) break;
    }
    accept({&token, 1});
  }

 private:
  [[nodiscard]] std::int32_t n_vocab() const { return sequence_.request().n_vocab(); }

  Distribution apply_stock(const std::vector<float>& logits, Token& token) {
    std::vector<llama_token_data> data(n_vocab());
    for (Token id = 0; id < n_vocab(); ++id) data[id] = {id, logits[id], 0};
    llama_token_data_array array{data.data(), data.size(), -1, false};
    llama_sampler_apply(chain_.get(), &array);
    token = array.data[array.selected].id;
    Distribution kept;
    for (const llama_token_data& entry : std::span(array.data, array.size)) {
      if (entry.logit != -kInf) kept[entry.id] = entry.p;
    }
    return kept;
  }

  Sampler& sampler_;
  Sequence sequence_;
  llama_sampler_ptr chain_;
};

std::vector<float> normal_logits(Random& random, int n_vocab) {
  const double spread = random.real(1, 3);
  std::vector<float> logits(n_vocab);
  for (float& logit : logits) logit = static_cast<float>(spread * random.normal());
  return logits;
}

using Maker = std::function<Settings(Random&)>;

const std::map<std::string, Maker> kMakers{
    {"bias", [](Random& r) { return Settings{.logit_bias = {{1, r.real(-5, 5)}, {2, -kInf}}}; }},
    {"greedy", [](Random&) { return Settings{.temperature = 0}; }},
    {"temperature", [](Random& r) { return Settings{.temperature = r.real(0.2, 2)}; }},
    {"top_k", [](Random& r) { return Settings{.top_k = r.between(1, 300)}; }},
    {"top_p", [](Random& r) { return Settings{.top_p = r.real(0, 1), .min_keep = r.below(6)}; }},
    {"min_p", [](Random& r) { return Settings{.min_p = r.real(0, 0.5), .min_keep = r.below(6)}; }},
    {"typical_p",
     [](Random& r) { return Settings{.min_keep = r.below(6), .typical_p = r.real(0, 1)}; }},
    {"top_n_sigma", [](Random& r) { return Settings{.top_n_sigma = r.real(0.2, 3)}; }},
    {"xtc",
     [](Random& r) {
       return Settings{.top_k = 8,
                       .min_keep = r.below(9),
                       .xtc_probability = 1,
                       .xtc_threshold = r.real(0.01, 0.3)};
     }},
    {"dynamic temperature",
     [](Random& r) {
       return Settings{.dynatemp_range = r.real(0.1, 0.8), .dynatemp_exponent = r.real(0.5, 2)};
     }},
    {"mirostat 1", [](Random& r) { return Settings{.mirostat = 1, .mirostat_tau = r.real(1, 5)}; }},
    {"mirostat 2", [](Random& r) { return Settings{.mirostat = 2, .mirostat_tau = r.real(1, 5)}; }},
    {"adaptive_p",
     [](Random& r) {
       return Settings{
           .min_p = 0.02F, .adaptive_target = r.real(0, 1), .adaptive_decay = r.real(0, 0.99)};
     }},
    {"penalties",
     [](Random& r) {
       return Settings{.repeat_penalty = r.real(0.8, 1.5),
                       .frequency_penalty = r.real(-0.1, 0.3),
                       .presence_penalty = r.real(0, 1),
                       .repeat_last_n = r.pick({-1, 1, 17, 64})};
     }},
    {"dry",
     [](Random& r) {
       return Settings{.dry_multiplier = r.real(0.1, 1),
                       .dry_base = r.pick({1.F, 1.1F, 1.75F}),
                       .dry_allowed_length = r.between(0, 4),
                       .dry_penalty_last_n = r.pick({-1, 2, 17, 64})};
     }},
    {"a chain in any order",
     [](Random& r) {
       std::vector order{Stage::top_k, Stage::top_p, Stage::min_p, Stage::typical_p,
                         Stage::temperature};
       r.shuffle(order);
       return Settings{.samplers = order,
                       .temperature = 0.8,
                       .top_k = 40,
                       .top_p = 0.95F,
                       .min_p = 0.05F,
                       .typical_p = 0.9F};
     }},
};

TEST(LlamaCpp, AgreesOnEveryStage) {
  Sampler sampler(400);
  for (const auto& [name, make] : kMakers) {
    for (int seed = 0; seed < 40; ++seed) {
      SCOPED_TRACE(name + ", seed " + std::to_string(seed));
      Random random(seed);
      const int n_vocab = random.between(12, 400);
      Settings settings = make(random);
      settings.seed = seed;
      Pair pair(Request(settings, n_vocab), sampler);
      pair.accept(random_history(random, random.below(200), 6, seed % 2 == 0));
      for (int step = 0; step < 5; ++step) {
        ASSERT_NO_FATAL_FAILURE(pair.step(normal_logits(random, n_vocab)));
      }
    }
  }
}

// Each prefix of this text ends at another place in a repeat or a breaker.
constexpr std::string_view kText =
    "Ann: we sail at dawn.\nBob: \"we sail at dawn\", he said *twice*.\n### Ann: we sail at dawn."
    "\nBob: \"we sail at dawn\", he said *twice*.\n### Note — we sail at dawn, he said. Note — we "
    "sail at dawn, he said. Note";

TEST(LlamaCpp, AgreesOnStringBreakersInARealVocabulary) {
  llama_log_set([](ggml_log_level, const char*, void*) {}, nullptr);
  llama_backend_init();
  llama_model_params parameters = llama_model_default_params();
  parameters.vocab_only = true;
  const llama_model_ptr model(llama_model_load_from_file(TOKENDRAW_MODEL, parameters));
  ASSERT_TRUE(model) << "`make models` writes " TOKENDRAW_MODEL;
  const llama_vocab* vocab = llama_model_get_vocab(model.get());
  const Vocabulary vocabulary = llama::make_vocabulary(vocab);
  const std::vector<Token> text = vocabulary.tokenize(kText);
  const std::vector<float> zeros(vocabulary.size());
  Sampler sampler(vocabulary.size());

  using Strings = std::vector<std::string>;
  std::vector<int> penalties;
  for (const auto& breakers : std::vector<std::optional<Strings>>{
           Strings{}, std::nullopt, Strings{"\n###", "at dawn"}, Strings{"e sail", " — ", "id."}}) {
    const Request request({.dry_multiplier = 0.8F, .dry_sequence_breakers = breakers},
                          vocabulary.size(), &vocabulary);
    const llama_sampler_ptr chain =
        llama::make_stock_chain(request, {.vocab = vocab, .draws = false});
    Sequence sequence(request);
    std::vector<float> ours(zeros.size());
    std::vector<llama_token_data> theirs(zeros.size());
    int& count = penalties.emplace_back();
    for (const Token token : text) {
      sequence.accept(token);
      sampler.draw(sequence, zeros, {.processed = ours});
      llama_sampler_accept(chain.get(), token);
      for (Token id = 0; id < vocabulary.size(); ++id) theirs[id] = {id, 0, 0};
      llama_token_data_array array{theirs.data(), theirs.size(), -1, false};
      llama_sampler_apply(chain.get(), &array);
      for (const llama_token_data& entry : theirs) {
        if (ours[entry.id] == 0 && entry.logit == 0) continue;
        ASSERT_FLOAT_EQ(ours[entry.id], entry.logit) << "after " << sequence.history().size();
        ++count;
      }
    }
  }
  // Every list of breakers stopped some repeats, and left others.
  for (std::size_t i = 1; i < penalties.size(); ++i) {
    EXPECT_GT(penalties[i], 0);
    EXPECT_LT(penalties[i], penalties[0]);
  }
}

}  // namespace
}  // namespace tokendraw::test
